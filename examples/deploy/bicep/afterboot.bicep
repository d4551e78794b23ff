// A module that adds Afterboot to a VM, and lets the VM's identity read one blob container.
// The VM and the storage account are in the deployment's resource group.

param vmName string
param location string = resourceGroup().location

@description('The name under which Afterboot was published.')
param publisher string

@description('For a Windows VM, AfterbootWindows.')
param extensionType string = 'Afterboot'

@description('Major and minor version.')
param extensionVersion string = '0.2'

@description('The object id of the identity that the settings use, which is the system-assigned one unless they name another.')
param principalId string
param storageAccountName string
param containerName string

param settings object

@secure()
param protectedSettings object = {}

@description('Change it to retry what failed.')
param forceUpdateTag string = '1'

@description('If any extension on the VM comes after another, name them all here, so that Afterboot is the last.')
param provisionAfterExtensions array = []

resource vm 'Microsoft.Compute/virtualMachines@2024-03-01' existing = {
  name: vmName
}

module reader 'reader.bicep' = {
  name: 'reader-${uniqueString(vmName)}'
  params: { principalId: principalId, storageAccountName: storageAccountName, containerName: containerName }
}

resource afterboot 'Microsoft.Compute/virtualMachines/extensions@2024-03-01' = {
  parent: vm
  name: 'Afterboot'
  location: location
  dependsOn: [reader]
  properties: {
    publisher: publisher
    type: extensionType
    typeHandlerVersion: extensionVersion
    autoUpgradeMinorVersion: true
    forceUpdateTag: forceUpdateTag
    provisionAfterExtensions: provisionAfterExtensions
    settings: settings
    protectedSettings: protectedSettings
  }
}
