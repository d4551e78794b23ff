// A new VM with Afterboot. For a VM that you have, copy the module call at the end.

param vmName string = 'afterboot'
param location string = resourceGroup().location
param subnetId string
param sshPublicKey string
param adminUsername string = 'azureuser'

@description('The name under which Afterboot was published.')
param publisher string

@description('A storage account in this resource group, whose container holds install.sh.')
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
      imageReference: { publisher: 'Canonical', offer: 'ubuntu-24_04-lts', sku: 'server', version: 'latest' }
      osDisk: { createOption: 'FromImage' }
    }
    osProfile: {
      computerName: vmName
      adminUsername: adminUsername
      linuxConfiguration: {
        disablePasswordAuthentication: true
        ssh: { publicKeys: [{ path: '/home/${adminUsername}/.ssh/authorized_keys', keyData: sshPublicKey }] }
      }
    }
  }
}

module afterboot 'afterboot.bicep' = {
  name: '${vmName}-afterboot'
  params: {
    vmName: vm.name
    location: location
    publisher: publisher
    principalId: vm.identity.principalId
    storageAccountName: storageAccountName
    containerName: containerName
    forceUpdateTag: forceUpdateTag
    settings: {
      trustedSources: [hooks]
      steps: [
        {
          name: 'install'
          files: ['${hooks}install.sh']
          run: './install.sh'
          waitFor: ['cloud-init', 'package-lock']
          reboot: 'ifRequired'
        }
        {
          name: 'enrol'
          run: 'umask 077; printenv ENROL_TOKEN >/etc/enrol-token'
          verify: 'test -s /etc/enrol-token'
          secrets: ['ENROL_TOKEN']
        }
      ]
    }
    protectedSettings: { secrets: { ENROL_TOKEN: enrolToken } }
  }
}
