// Has the stock Custom Script extension apply what upload.sh has uploaded, or update to it.
// A VM has one Custom Script extension, and this REPLACES its settings. run-command.bicep leaves it alone.

param vmName string
param location string = resourceGroup().location

@description('What upload.sh printed.')
param folderUrl string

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

resource customScript 'Microsoft.Compute/virtualMachines/extensions@2024-03-01' = {
  parent: vm
  name: 'CustomScript'
  location: location
  dependsOn: [reader]
  properties: {
    publisher: 'Microsoft.Azure.Extensions'
    type: 'CustomScript'
    typeHandlerVersion: '2.1'
    autoUpgradeMinorVersion: true
    forceUpdateTag: forceUpdateTag
    settings: {
      script: base64('#!/bin/bash\nFOLDER_URL=\'${folderUrl}\' CLIENT_ID=\'${clientId}\'${detach ? ' DETACH=true' : ''}\n${loadTextContent('apply.sh')}')
    }
  }
}
