#!/bin/bash
# Runs on the VM: fetches what upload.sh has put at FOLDER_URL by managed identity, verifies it and applies it.
# CLIENT_ID may name a user-assigned identity, and LIST a list. PROTECTED may hold protected settings, in base64.
# Settings that reboot or wait need DETACH=true: the carrier then shows success before they have finished, and
# `afterboot status --wait` has the result.
set -euo pipefail
: "${FOLDER_URL:?set it to what upload.sh printed}"
metadata=${AFTERBOOT_METADATA_ENDPOINT:-http://169.254.169.254}
protected=${PROTECTED:-}
unset PROTECTED # so that no program inherits it

download() {
  local answer token file
  answer=$(curl -sS --max-time 30 --noproxy '*' -H Metadata:true \
    "$metadata/metadata/identity/oauth2/token?api-version=2018-02-01&resource=https://storage.azure.com/${CLIENT_ID:+&client_id=$CLIENT_ID}") || return
  token=$(printf %s "$answer" | sed -n 's/.*"access_token" *: *"\([^"]*\)".*/\1/p')
  if [[ -z $token ]]; then
    echo "No token for ${CLIENT_ID:-the default identity}. The metadata service says: $answer" >&2
    return 1
  fi
  for file in afterboot settings.json protected.json; do
    # Through a pipe, so that the token is in no process's arguments and in no temporary file.
    echo "Authorization: Bearer $token" |
      curl -fsS --max-time 300 -H @- -H 'x-ms-version: 2021-08-06' -o "$file" "$FOLDER_URL/$file" || return
  done
}

# /tmp and /run may be mounted noexec. Afterboot copies itself, so the folder can go.
dir=$(mktemp -d /var/lib/apply.XXXXXX)
trap 'rm -rf "$dir"' EXIT
cd "$dir"

# A new identity, or its role, can take minutes to work.
until download; do
  if ((SECONDS > 600)); then
    echo "Cannot download $FOLDER_URL. The VM needs an identity with Storage Blob Data Reader there."
    exit 1
  fi
  sleep $((SECONDS < 10 ? 1 : 10))
done
if ! sha256sum afterboot settings.json protected.json | sha256sum | grep -qx "${FOLDER_URL##*/}  -"; then
  echo 'The files do not have the checksum in their URL.'
  exit 1
fi
chmod +x afterboot
[[ ${DETACH:-} = true ]] || echo 'Applying without --detach. For that, deploy with DETACH=true, or the parameter detach.'
apply=(./afterboot apply settings.json ${LIST:+"--name=$LIST"} ${DETACH:+"--detach=$DETACH"})
# `upload.sh --protected-out` leaves protected.json empty.
if [[ -s protected.json && $protected ]]; then
  echo 'To deploy a folder with protected settings, upload it with --protected-out.'
  exit 2
elif [[ -s protected.json ]]; then
  "${apply[@]}" --protected protected.json
elif [[ $protected ]]; then
  printf %s "$protected" | base64 -d | "${apply[@]}" --protected -
else
  echo 'This folder was uploaded with --protected-out. Deploy it with that file.'
  exit 2
fi
