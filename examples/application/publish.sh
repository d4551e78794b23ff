#!/bin/bash
# Publishes a release's binary and your settings as a version of a VM Application, and prints its id:
#
#   ./publish.sh GROUP APPLICATION VERSION release/afterboot-linux-amd64 settings.yaml [protected.yaml]
#
# It first deploys gallery.bicep into GROUP, so you need the right to assign roles there.
# With afterboot-windows-amd64.exe, the application is for Windows.
# Nothing is published if the settings hold a secret: refer to Key Vault instead.
#
#   GALLERY=NAME             another gallery than "afterboot"
#   REGIONS='westus uksouth' where else there are VMs, besides the group's region
#   PUBLISHER_ID=GUID        a pipeline's own object id, since it is no user
set -euo pipefail

if (($# < 5 || $# > 6)); then
	echo "usage: $0 GROUP APPLICATION VERSION BINARY SETTINGS [PROTECTED]" >&2
	exit 2
fi
group=$1 application=$2 version=$3 binary=$4 settings=$5 protected=${6:-}
gallery=${GALLERY:-afterboot}
here=$(dirname "$0")
os=Linux program=afterboot
if [[ $binary == *.exe ]]; then
	os=Windows program=afterboot.exe
fi

refuse() {
	echo "$1" >&2
	exit 1
}

# deploy TEMPLATE OUTPUT PARAMETER... prints that output.
deploy() {
	az deployment group create --resource-group "$group" --name "afterboot-$1-$$" --template-file "$here/$1.bicep" \
		--query "properties.outputs.$2.value" --output tsv \
		--parameters galleryName="$gallery" application="$application" os="$os" "${@:3}"
}

[[ $application =~ ^[A-Za-z0-9]([A-Za-z0-9._-]{0,78}[A-Za-z0-9])?$ ]] ||
	refuse "The application's name is 1 to 80 letters, digits, dots, hyphens or underscores, and starts and ends with a letter or digit."
[[ $version =~ ^[0-9]+\.[0-9]+\.[0-9]+$ ]] || refuse "The version is three numbers, such as 1.0.0."
(cd "$(dirname "$binary")" && grep " $(basename "$binary")\$" SHA256SUMS | sha256sum --check --quiet) >&2 ||
	refuse "$binary does not match the SHA256SUMS beside it."

folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cp "$binary" "$folder/$program"
afterboot render "$settings" --os "$os" --format application --out "$folder/settings.json" ${protected:+--protected "$protected"}

foreign=$(az sig list --resource-group "$group" --query "[?name=='$gallery' && tags.madeFor!='afterboot'].name" --output tsv)
[[ ! $foreign ]] || refuse "The gallery $gallery was not made by this script, which would replace its identity and tags. Name another in GALLERY."

publisher=${PUBLISHER_ID:-$(az ad signed-in-user show --query id --output tsv)}
container=$(deploy gallery containerUrl publisherId="$publisher")

state=$(az sig gallery-application version list --resource-group "$group" --gallery-name "$gallery" \
	--application-name "$application" --query "[?name=='$version'].provisioningState" --output tsv)
if [[ $state && $state != Failed ]]; then
	refuse "$application has a version $version already. A VM that has it would run nothing new, so choose a higher number."
fi

tries=0
until refusal=$(az storage blob upload-batch --auth-mode login --destination "$container" --overwrite --output none \
	--source "$folder" --destination-path "$application/$version" 2>&1); do
	if [[ $refusal != *[Pp]ermission* ]] || ((++tries > 60)); then
		refuse "$refusal"
	fi
	echo "Waiting for your new role to work, which can take minutes." >&2
	sleep 10
done

regions=
for region in ${REGIONS:-}; do
	regions+=${regions:+,}\"$region\"
done
deploy version versionId version="$version" folderUrl="$container/$application/$version" moreRegions="[$regions]"
