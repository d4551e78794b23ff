#!/bin/bash
# Puts a release's binary and your settings into a private container, and prints the URL of their folder:
#
#   ./upload.sh [--blobs DIR] release/afterboot-linux-amd64 settings.yaml [protected.yaml] CONTAINER_URL
#
# The folder is named after its checksum. So that URL is all that a carrier needs to verify the files, and
# it changes whenever they do. Nothing is uploaded if the settings hold a secret: refer to Key Vault instead.
# --blobs pins the steps' files to their copies in DIR, and uploads those of this container under their hashes.
# So no upload replaces a file that older settings pin.
# You need Storage Blob Data Contributor there, which setup.sh assigns.
set -euo pipefail

usage="usage: $0 [--blobs DIR] BINARY SETTINGS [PROTECTED] CONTAINER_URL"
blobs='' protected=''
if [[ ${1:-} == --blobs ]]; then
	blobs=${2:?$usage}
	shift 2
fi
case $# in
3) container=${3%/} ;;
4) protected=$3 container=${4%/} ;;
*) container= ;;
esac
if [[ $container != https://* ]]; then
	echo "$usage" >&2
	exit 2
fi
binary=$1 settings=$2

if ! (cd "$(dirname "$binary")" && grep " $(basename "$binary")\$" SHA256SUMS | sha256sum --check --quiet) >&2; then
	echo "$binary does not match the SHA256SUMS beside it." >&2
	exit 1
fi

temporary=$(mktemp -d)
trap 'rm -rf "$temporary"' EXIT
dir=$temporary/folder files=$temporary/files
mkdir "$dir"
cp "$binary" "$dir/afterboot"
echo '{}' >"$dir/protected.json"
afterboot render "$settings" --no-secrets --out "$dir/settings.json" \
	${blobs:+--blobs "$blobs" --container "$container" --container-out "$files"} \
	${protected:+--protected "$protected" --protected-out "$dir/protected.json"}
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
