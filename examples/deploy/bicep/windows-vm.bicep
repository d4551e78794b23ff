// A new Windows VM with Afterboot. For a VM that you have, copy the module call at the end.

param vmName string = 'afterboot'
param location string = resourceGroup().location
param subnetId string
param adminUsername string = 'azureuser'

@secure()
param adminPassword string

@description('The name under which Afterboot was published.')
param publisher string

@description('A storage account in this resource group, whose container holds install.ps1.')
param storageAccountName string
param containerName string = 'hooks'

@secure()
param enrolToken string

@description('Change it to retry what failed.')
param forceUpdateTag string = '1'

var hooks = 'https://${storageAccountName}.blob.${environment().suffixes.storage}/${containerName}/'

resource nic 'Microsoft.Network/networkInterfaces@2023-11-01' = {
  name: vmName
  location: location
  properties: {
    ipConfigurations: [{ name: 'primary', properties: { subnet: { id: subnetId } } }]
  }
}

resource vm 'Microsoft.Compute/virtualMachines@2024-03-01' = {
  name: vmName
  location: location
  identity: { type: 'SystemAssigned' }
  properties: {
    hardwareProfile: { vmSize: 'Standard_D2s_v5' }
    networkProfile: { networkInterfaces: [{ id: nic.id }] }
    storageProfile: {
      imageReference: { publisher: 'MicrosoftWindowsServer', offer: 'WindowsServer', sku: '2022-datacenter-g2', version: 'latest' }
      osDisk: { createOption: 'FromImage' }
    }
    osProfile: {
      computerName: vmName
      adminUsername: adminUsername
      adminPassword: adminPassword
    }
  }
}

module afterboot 'afterboot.bicep' = {
  name: '${vmName}-afterboot'
  params: {
    vmName: vm.name
    location: location
    publisher: publisher
    extensionType: 'AfterbootWindows'
    principalId: vm.identity.principalId
    storageAccountName: storageAccountName
    containerName: containerName
    forceUpdateTag: forceUpdateTag
    settings: {
      trustedSources: [hooks]
      steps: [
        {
          name: 'features'
          run: 'if ((Install-WindowsFeature Web-Server).RestartNeeded -eq \'Yes\') { exit 3010 }'
        }
        {
          name: 'install'
          files: ['${hooks}install.ps1']
          run: '.\\install.ps1'
          secrets: ['ENROL_TOKEN']
          waitFor: ['package-lock']
          reboot: 'ifRequired'
        }
      ]
    }
    protectedSettings: { secrets: { ENROL_TOKEN: enrolToken } }
  }
}
