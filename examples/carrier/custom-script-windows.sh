#!/bin/bash
# Has Custom Script for Windows apply what upload.sh has uploaded. Run it again to update, or to retry:
#
#   [LIST=NAME] [CLIENT_ID=GUID] [DETACH=true] ./custom-script-windows.sh GROUP VM FOLDER_URL
#
# A VM has one Custom Script extension, and this REPLACES its settings. run-command-windows.bicep leaves it alone.
# The variables are those of custom-script.sh.
set -euo pipefail

if (($# != 3)); then
	echo "usage: $0 GROUP VM FOLDER_URL" >&2
	exit 2
fi
group=$1 vm=$2 url=$3

# text prints a value as PowerShell that is safe in a line for cmd, whatever characters the value has.
text() {
	echo "([Text.Encoding]::UTF8.GetString([Convert]::FromBase64String('$(printf %s "$1" | base64 | tr -d '\n')')))"
}

# Not fileUris: Custom Script would fail at once while a new role is on its way.
script=$(text "$(cat "$(dirname "$0")/apply.ps1")")
parameters="-FolderUrl $(text "$url") -List $(text "${LIST:-default}") -ClientId $(text "${CLIENT_ID:-}") -Detach $(text "${DETACH:-false}")"
command="powershell -NoProfile -NonInteractive -Command \\\"& ([scriptblock]::Create($script)) $parameters\\\""

printf '{"commandToExecute": "%s"}' "$command" | az vm extension set --resource-group "$group" --vm-name "$vm" \
	--publisher Microsoft.Compute --name CustomScriptExtension --version 1.10 \
	--settings '{}' --protected-settings @- --force-update --output none
