// run-command.bicep for a Windows VM. It takes no secret, since Run Command for Windows would put that on a
// command line: refer to Key Vault instead.

param vmName string
param location string = resourceGroup().location

@description('What upload.sh printed.')
param folderUrl string

@description('The name of a list, for settings that are to run beside others.')
param listName string = 'default'

@description('A user-assigned identity that has its role from setup.sh. Without one, the system-assigned identity is used.')
param clientId string = ''

@description('Lets the system-assigned identity read the container, whose account is in this resource group. Say false if setup.sh did that.')
param assignRole bool = empty(clientId)

@description('Say true for settings that reboot or wait. The deployment then succeeds before they have finished, and `afterboot status --wait` on the VM has the result.')
param detach bool = false

@description('Change it to retry what failed.')
param forceUpdateTag string = '1'

resource vm 'Microsoft.Compute/virtualMachines@2024-03-01' existing = {
  name: vmName
}

module reader '../deploy/bicep/reader.bicep' = if (assignRole) {
  name: 'reader-${uniqueString(vmName)}'
  params: {
    principalId: vm.identity.principalId
    storageAccountName: split(split(folderUrl, '/')[2], '.')[0]
    containerName: split(folderUrl, '/')[3]
  }
}

resource afterboot 'Microsoft.Compute/virtualMachines/runCommands@2024-03-01' = {
  parent: vm
  name: listName == 'default' ? 'afterboot' : 'afterboot-${listName}'
  location: location
  dependsOn: [reader]
  properties: {
    source: {
      script: loadTextContent('apply.ps1')
    }
    // Run Command has no forceUpdateTag, but runs again when a parameter changes.
    parameters: concat(
      [{ name: 'FolderUrl', value: folderUrl }, { name: 'List', value: listName }, { name: 'ForceUpdateTag', value: forceUpdateTag }],
      empty(clientId) ? [] : [{ name: 'ClientId', value: clientId }],
      detach ? [{ name: 'Detach', value: 'true' }] : []
    )
    timeoutInSeconds: 5400
    // Without this, a failed step leaves the deployment green.
    treatFailureAsDeploymentFailure: true
  }
}
