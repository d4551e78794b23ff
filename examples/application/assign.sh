#!/bin/bash
# Puts a version on a VM or a scale set, and leaves its other applications as they are. It needs jq.
#
#   ./assign.sh vm GROUP NAME VERSION_ID            VERSION_ID is what publish.sh prints
#   ./assign.sh vmss GROUP NAME VERSION_ID
#   ./assign.sh --remove vm GROUP NAME VERSION_ID   takes the application off, whichever version it has
#
# `az vm application set` would replace the whole list, and so remove the others.
set -euo pipefail

remove=false
if [[ ${1:-} == --remove ]]; then
	remove=true
	shift
fi
kind=${1:-} group=${2:-} name=${3:-} version=${4:-}
if [[ $# != 4 || ! $kind =~ ^(vm|vmss)$ || $version != /subscriptions/*/applications/*/versions/* ]]; then
	echo "usage: $0 [--remove] vm|vmss GROUP NAME VERSION_ID" >&2
	exit 2
fi
property=applicationProfile
if [[ $kind == vmss ]]; then
	property=virtualMachineProfile.applicationProfile
fi

present=$(az "$kind" show --resource-group "$group" --name "$name" --query "$property.galleryApplications" --output json)

# A VM tells applications apart by name alone. Without the flag, Azure shows a failed step as a success.
profile=$(jq --compact-output --arg version "$version" --argjson remove "$remove" '
	def application: split("/")[10] | ascii_downcase;
	def isThis: (.packageReferenceId | application) == ($version | application);
	(. // []) as $present
	| ($present | map(select(isThis | not))) as $others
	| ($present | map(select(isThis))[0] + {packageReferenceId: $version, treatFailureAsDeploymentFailure: true}) as $this
	| {galleryApplications: (if $remove then $others else $others + [$this] end)}' <<<"${present:-null}")

az "$kind" update --resource-group "$group" --name "$name" --set "$property=$profile" --output none
