#!/bin/bash
# Puts a release's binary and your settings into a private container, and prints the URL of their folder:
#
#   ./upload.sh [--blobs DIR] [--protected-out FILE] release/afterboot-linux-amd64 settings.yaml [protected.yaml] CONTAINER_URL
#
# The folder is named after its checksum. So that URL is all that a carrier needs to verify the files, and
# it changes whenever they do. Nothing is uploaded if the settings hold a secret. Refer to Key Vault instead,
# or say --protected-out: the protected settings then go to FILE, for the carrier to bring, and not into storage.
# --blobs pins the steps' files to their copies in DIR, and uploads those of this container under their hashes.
# So no upload replaces a file that older settings pin.
# With afterboot-windows-amd64.exe, the settings are checked for Windows.
# You need Storage Blob Data Contributor there, which setup.sh assigns.
set -euo pipefail

usage="usage: $0 [--blobs DIR] [--protected-out FILE] BINARY SETTINGS [PROTECTED] CONTAINER_URL"
blobs='' protected='' protected_out=''
while true; do
	case ${1:-} in
	--blobs) blobs=${2:?$usage} ;;
	--protected-out) protected_out=${2:?$usage} ;;
	*) break ;;
	esac
	shift 2
done
case $# in
3) container=${3%/} ;;
4) protected=$3 container=${4%/} ;;
*) container= ;;
esac
if [[ $container != https://* ]]; then
	echo "$usage" >&2
	exit 2
fi
binary=$1 settings=$2 os=linux
if [[ $binary == *.exe ]]; then
	os=windows
fi
if [[ $os = windows && $protected_out ]]; then
	echo "On Windows a carrier would put the secrets on a command line. Leave --protected-out out, and refer to Key Vault." >&2
	exit 2
fi

if ! (cd "$(dirname "$binary")" && grep " $(basename "$binary")\$" SHA256SUMS | sha256sum --check --quiet) >&2; then
	echo "$binary does not match the SHA256SUMS beside it." >&2
	exit 1
fi

temporary=$(mktemp -d)
trap 'rm -rf "$temporary"' EXIT
dir=$temporary/folder files=$temporary/files
mkdir "$dir"
cp "$binary" "$dir/afterboot"
render=(afterboot render "$settings" --os "$os" --out "$dir/settings.json" ${protected:+--protected "$protected"}
	${blobs:+--blobs "$blobs" --container "$container" --container-out "$files"})
if [[ $protected_out ]]; then
	: >"$dir/protected.json"
	"${render[@]}" --protected-out "$protected_out"
	# render has let a SAS in the public settings pass, since it could not be told --no-secrets.
	if grep -qiE '(\?|&|u0026)sig=' "$dir/settings.json"; then
		echo "$settings holds a URL with a SAS. Move it to the protected settings." >&2
		exit 2
	fi
else
	echo '{}' >"$dir/protected.json"
	"${render[@]}" --no-secrets ${protected:+--protected-out "$dir/protected.json"}
fi
checksum=$(cd "$dir" && sha256sum afterboot settings.json protected.json | sha256sum | cut -d ' ' -f 1)

# Every name holds a hash of the content, so --overwrite only lets an upload be repeated.
upload() {
	az storage blob upload-batch --auth-mode login --destination "$container" --overwrite --output none "$@"
}
if [[ -d $files ]]; then
	upload --source "$files"
fi
upload --source "$dir" --destination-path "$checksum"
echo "$container/$checksum"
