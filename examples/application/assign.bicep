// Puts a version on a VM or a scale set that exists, beside its other applications.
// policy.bicep deploys this as assign.json. After a change, run `bicep build assign.bicep`.

@allowed(['virtualMachines', 'virtualMachineScaleSets'])
param kind string = 'virtualMachines'

@description('The name of the VM or the scale set.')
param targetName string

@description('What publish.sh prints.')
param versionId string

// Only a module can change a resource that the template also reads.
module profile 'profile.bicep' = {
  name: 'afterboot-${uniqueString(kind, targetName, versionId)}'
  params: {
    kind: kind
    targetName: targetName
    versionId: versionId
    target: reference(resourceId('Microsoft.Compute/${kind}', targetName), '2023-09-01', 'Full')
  }
}
