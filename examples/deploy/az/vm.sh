#!/bin/bash
# Adds Afterboot to a VM, or updates its settings, and lets the VM read one blob container:
#
#   PUBLISHER=Contoso.Platform STORAGE_ACCOUNT=acct ./vm.sh GROUP VM settings.yaml protected.yaml
#
# FORCE_UPDATE=1 sends unchanged settings again, which retries what failed.
set -euo pipefail

usage="usage: $0 GROUP VM SETTINGS PROTECTED"
group=${1:?$usage} vm=${2:?$usage} settings=${3:?$usage} protected=${4:?$usage}
: "${PUBLISHER:?set it to the name under which Afterboot was published}"
: "${STORAGE_ACCOUNT:?set it to the account that holds the scripts}"

# This checks the settings too. As files they need no quoting, and no secret is on a command line.
json=$(mktemp -d)
trap 'rm -rf "$json"' EXIT
afterboot render "$settings" --out "$json/settings.json" --protected "$protected" --protected-out "$json/protected.json"

account=$(az storage account show --name "$STORAGE_ACCOUNT" --query id --output tsv)
az vm identity assign --resource-group "$group" --name "$vm" --output none
principal=$(az vm show --resource-group "$group" --name "$vm" --query identity.principalId --output tsv)
az role assignment create --role "Storage Blob Data Reader" \
	--scope "$account/blobServices/default/containers/${CONTAINER:-hooks}" \
	--assignee-object-id "$principal" --assignee-principal-type ServicePrincipal --output none

az vm extension set --resource-group "$group" --vm-name "$vm" \
	--publisher "$PUBLISHER" --name "${EXTENSION_TYPE:-Afterboot}" --version "${EXTENSION_VERSION:-0.2}" \
	--settings "$json/settings.json" --protected-settings "$json/protected.json" --output none \
	${FORCE_UPDATE:+--force-update}
