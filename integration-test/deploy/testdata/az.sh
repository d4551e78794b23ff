#!/bin/bash
# Stands in for az. In the folder $AZ_RECORD it appends each call to calls, as a line of tab-separated
# arguments, and keeps each JSON file that a call names, and its input. It fails the call whose number is $AZ_FAIL,
# and answers what the examples ask. $AZ_EXTENSIONS is its list of a scale set's extensions.
# $AZ_APPLICATIONS is that of a machine's applications, and $AZ_VERSION_STATE the state of a version that exists.
call=()
for argument; do
	if [[ $argument == *.json ]]; then
		cp "$argument" "$AZ_RECORD" || exit
		argument=${argument##*/}
	elif [[ $argument == @- ]]; then
		cat >"$AZ_RECORD/input.json"
	fi
	if [[ -f $argument/settings.json ]]; then
		cp "$argument/settings.json" "$AZ_RECORD/uploaded" || exit
	fi
	call+=("$argument")
done
(
	IFS=$'\t'
	echo "${call[*]}"
) >>"$AZ_RECORD/calls"
(($(wc -l <"$AZ_RECORD/calls") != ${AZ_FAIL:-0})) || exit 1
providers=/subscriptions/SUBSCRIPTION/resourceGroups/group/providers
case ${call[*]} in
*primaryEndpoints.blob*) echo https://acct.blob.core.windows.net/ ;;
"ad signed-in-user show "*) echo 33333333-3333-3333-3333-333333333333 ;;
"storage account show "*) echo "$providers/Microsoft.Storage/storageAccounts/acct" ;;
"keyvault show "*) echo "$providers/Microsoft.KeyVault/vaults/contoso" ;;
"identity show "*) echo "$providers/Microsoft.ManagedIdentity/userAssignedIdentities/nodes" ;;
"vmss extension list "*) printf %b "$AZ_EXTENSIONS" ;;
"deployment group create "*containerUrl*) echo https://acct.blob.core.windows.net/versions ;;
"deployment group create "*versionId*) echo "$providers/Microsoft.Compute/galleries/afterboot/applications/edr/versions/1.2.3" ;;
"sig list "*) echo "${AZ_FOREIGN_GALLERY:-}" ;;
"sig gallery-application version list "*) echo "$AZ_VERSION_STATE" ;;
*" show "*galleryApplications*) echo "$AZ_APPLICATIONS" ;;
*principalId*) echo 22222222-2222-2222-2222-222222222222 ;;
esac
