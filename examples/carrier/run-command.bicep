// Has a managed Run Command apply what upload.sh has uploaded, or update to it. It leaves the VM's one
// Custom Script slot free.

param vmName string
param location string = resourceGroup().location

@description('What upload.sh printed.')
param folderUrl string

@description('The text of the file that `upload.sh --protected-out` has written, as in protectedText=@protected.json.')
@secure()
param protectedText string = ''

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
      script: loadTextContent('apply.sh')
    }
    // Run Command has no forceUpdateTag, but runs again when a parameter changes.
    parameters: concat(
      [{ name: 'FOLDER_URL', value: folderUrl }, { name: 'LIST', value: listName }, { name: 'FORCE_UPDATE_TAG', value: forceUpdateTag }],
      empty(clientId) ? [] : [{ name: 'CLIENT_ID', value: clientId }],
      detach ? [{ name: 'DETACH', value: 'true' }] : []
    )
    // Run Command saves the script on the VM. A parameter with a name is only ever a variable.
    protectedParameters: empty(protectedText) ? [] : [{ name: 'PROTECTED', value: base64(protectedText) }]
    timeoutInSeconds: 5400
    // Without this, a failed step leaves the deployment green.
    treatFailureAsDeploymentFailure: true
  }
}
