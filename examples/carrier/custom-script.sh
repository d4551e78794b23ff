#!/bin/bash
# Has the stock Custom Script extension apply what upload.sh has uploaded. Run it again to update, or to retry:
#
#   [LIST=NAME] [CLIENT_ID=GUID] [DETACH=true] ./custom-script.sh GROUP VM FOLDER_URL [PROTECTED]
#
# A VM has one Custom Script extension, and this REPLACES its settings. run-command.bicep leaves it alone.
# PROTECTED is the file that `upload.sh --protected-out` has written. LIST gives the settings a list of their own.
# CLIENT_ID names a user-assigned identity. setup.sh gives the identity its role.
# Settings that reboot or wait need DETACH=true. This then succeeds before they have finished, and
# `afterboot status --wait` on the VM has the result.
set -euo pipefail

usage="usage: $0 GROUP VM FOLDER_URL [PROTECTED]"
group=${1:?$usage} vm=${2:?$usage} url=${3:?$usage}

encode() { base64 | tr -d '\n'; }
protected=$(encode <"${4:-/dev/null}")
# Not fileUris: Custom Script would fail at once while a new role is on its way.
script=$(printf 'FOLDER_URL=%q LIST=%q CLIENT_ID=%q DETACH=%q\n' "$url" "${LIST:-}" "${CLIENT_ID:-}" "${DETACH:-}" |
	cat - "$(dirname "$0")/apply.sh" | encode)

# Not the key script: Custom Script saves that on the VM in plain text, even if it is protected. A command is
# only the argument of a shell, and exec takes the secret out of that at once.
command="export PROTECTED=$protected; exec bash -c 'eval \\\"\$(echo $script | base64 -d)\\\"'"

printf '{"commandToExecute": "%s"}' "$command" | az vm extension set --resource-group "$group" --vm-name "$vm" \
	--publisher Microsoft.Azure.Extensions --name CustomScript --version 2.1 \
	--settings '{}' --protected-settings @- --force-update --output none
