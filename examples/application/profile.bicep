// A module of assign.bicep. Azure replaces the whole list of applications, so this repeats the others.

param kind string
param targetName string
param versionId string

@description('The VM or the scale set, as it is now.')
@secure()
param target object

// A VM tells applications apart by name alone, whichever gallery they are from.
var namePart = '/applications/${toLower(split(versionId, '/')[10])}/versions/'
var machine = target.properties.?virtualMachineProfile ?? target.properties
var present = machine.?applicationProfile.?galleryApplications ?? []
var others = filter(present, entry => !contains(toLower(entry.packageReferenceId), namePart))
var earlier = filter(present, entry => contains(toLower(entry.packageReferenceId), namePart))

// Without the flag, Azure shows a failed step as a success.
var wanted = { packageReferenceId: versionId, treatFailureAsDeploymentFailure: true }
var applicationProfile = { galleryApplications: concat(others, [union(first(concat(earlier, [{}])), wanted)]) }

resource vm 'Microsoft.Compute/virtualMachines@2023-09-01' = if (kind == 'virtualMachines') {
  name: targetName
  location: target.location
  tags: target.?tags
  plan: target.?plan
  zones: target.?zones
  properties: { applicationProfile: applicationProfile }
}

resource scaleSet 'Microsoft.Compute/virtualMachineScaleSets@2023-09-01' = if (kind == 'virtualMachineScaleSets') {
  name: targetName
  location: target.location
  tags: target.?tags
  plan: target.?plan
  zones: target.?zones
  properties: { virtualMachineProfile: { applicationProfile: applicationProfile } }
}
