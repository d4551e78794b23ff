#!/bin/bash
# Has the stock Custom Script extension apply what upload.sh has uploaded. Run it again to update, or to retry:
#
#   [CLIENT_ID=GUID] [DETACH=true] ./custom-script.sh GROUP VM FOLDER_URL
#
# A VM has one Custom Script extension, and this REPLACES its settings. run-command.bicep leaves it alone.
# CLIENT_ID names a user-assigned identity. setup.sh gives the identity its role.
# Settings that reboot or wait need DETACH=true. This then succeeds before they have finished, and
# `afterboot status --wait` on the VM has the result.
set -euo pipefail

usage="usage: $0 GROUP VM FOLDER_URL"
group=${1:?$usage} vm=${2:?$usage} url=${3:?$usage}

# Not fileUris: Custom Script would fail at once while a new role is on its way.
script=$(printf '#!/bin/bash\nFOLDER_URL=%q CLIENT_ID=%q DETACH=%q\n' "$url" "${CLIENT_ID:-}" "${DETACH:-}" |
	cat - "$(dirname "$0")/apply.sh" | base64 | tr -d '\n')

az vm extension set --resource-group "$group" --vm-name "$vm" \
	--publisher Microsoft.Azure.Extensions --name CustomScript --version 2.1 \
	--settings "{\"script\": \"$script\"}" --force-update --output none
