#!/bin/bash
# Adds Afterboot to a Uniform scale set's model, or updates its settings there, and lets the
# instances read one blob container. Any further arguments name extensions that must finish first:
#
#   PUBLISHER=Contoso.Platform STORAGE_ACCOUNT=acct ./scale-set.sh GROUP SET settings.yaml protected.yaml bootstrap
#
# Once any extension comes after another, the guest agent stops at each but the last. So in that
# case Afterboot is put after all the others.
#
# FORCE_UPDATE=1 sends unchanged settings again, which retries what failed.
set -euo pipefail

usage="usage: $0 GROUP SCALE_SET SETTINGS PROTECTED [EARLIER_EXTENSION...]"
group=${1:?$usage} scale_set=${2:?$usage} settings=${3:?$usage} protected=${4:?$usage}
shift 4
extension=${EXTENSION_TYPE:-Afterboot}
: "${PUBLISHER:?set it to the name under which Afterboot was published}"
: "${STORAGE_ACCOUNT:?set it to the account that holds the scripts}"

# This checks the settings too. As files they need no quoting, and no secret is on a command line.
json=$(mktemp -d)
trap 'rm -rf "$json"' EXIT
afterboot render "$settings" --out "$json/settings.json" --protected "$protected" --protected-out "$json/protected.json"

# A line for each other extension: its name, a tab, and the extensions that it comes after.
others=$(az vmss extension list --resource-group "$group" --vmss-name "$scale_set" --output tsv \
	--query "[?name != '$extension'].[name, join(' ', provisionAfterExtensions || \`[]\`)]")
awaited=$(cut -f 2 <<<"$others" | tr ' ' '\n')
earlier=("$@")
if grep -qxF "$extension" <<<"$awaited"; then
	echo "Another extension comes after $extension. Put reportSuccessAfter before any wait step." >&2
elif [[ $# -gt 0 || -n $awaited ]]; then
	earlier=()
	while read -r name; do
		earlier+=("$name")
	done < <(printf '%s\n' "$@" "$others" | cut -f 1 | grep . | sort -u)
fi

account=$(az storage account show --name "$STORAGE_ACCOUNT" --query id --output tsv)
az vmss identity assign --resource-group "$group" --name "$scale_set" --output none
principal=$(az vmss show --resource-group "$group" --name "$scale_set" --query identity.principalId --output tsv)
az role assignment create --role "Storage Blob Data Reader" \
	--scope "$account/blobServices/default/containers/${CONTAINER:-hooks}" \
	--assignee-object-id "$principal" --assignee-principal-type ServicePrincipal --output none

az vmss extension set --resource-group "$group" --vmss-name "$scale_set" \
	--publisher "$PUBLISHER" --name "$extension" --version "${EXTENSION_VERSION:-0.2}" \
	--settings "$json/settings.json" --protected-settings "$json/protected.json" --output none \
	${FORCE_UPDATE:+--force-update} ${earlier[0]:+--provision-after-extensions "${earlier[@]}"}

echo "New instances get these settings. Under a Manual upgrade policy, the others get them from:"
echo "  az vmss update-instances --resource-group $group --name $scale_set --instance-ids ID..."
