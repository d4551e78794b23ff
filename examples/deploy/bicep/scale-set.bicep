// A scale set whose instances run Afterboot after another extension. Its identity is user-assigned,
// so that the role is there before the first instance boots.

param scaleSetName string = 'afterboot'
param location string = resourceGroup().location
param subnetId string
param sshPublicKey string
param adminUsername string = 'azureuser'

@description('The name under which Afterboot was published.')
param publisher string
param extensionType string = 'Afterboot'

@description('Major and minor version.')
param extensionVersion string = '0.2'

@description('A storage account in this resource group, whose container holds install.sh.')
param storageAccountName string
param containerName string = 'hooks'

@secure()
param enrolToken string

@description('Change it to retry what failed.')
param forceUpdateTag string = '1'

var hooks = 'https://${storageAccountName}.blob.${environment().suffixes.storage}/${containerName}/'
var storageBlobDataReader = '2a2b9908-6ea1-4ae2-8e65-a410df84e7d1'

resource identity 'Microsoft.ManagedIdentity/userAssignedIdentities@2023-01-31' = {
  name: scaleSetName
  location: location
}

resource container 'Microsoft.Storage/storageAccounts/blobServices/containers@2023-01-01' existing = {
  name: '${storageAccountName}/default/${containerName}'
}

resource reader 'Microsoft.Authorization/roleAssignments@2022-04-01' = {
  scope: container
  name: guid(container.id, identity.id, storageBlobDataReader)
  properties: {
    roleDefinitionId: subscriptionResourceId('Microsoft.Authorization/roleDefinitions', storageBlobDataReader)
    principalId: identity.properties.principalId
    principalType: 'ServicePrincipal'
  }
}

resource scaleSet 'Microsoft.Compute/virtualMachineScaleSets@2024-03-01' = {
  name: scaleSetName
  location: location
  sku: { name: 'Standard_D2s_v5', capacity: 2 }
  identity: { type: 'UserAssigned', userAssignedIdentities: { '${identity.id}': {} } }
  dependsOn: [reader]
  properties: {
    orchestrationMode: 'Uniform'
    // An instance that Azure starts only to discard would run the steps too.
    overprovision: false
    // With 'Automatic', new settings could reboot every instance at once.
    upgradePolicy: { mode: 'Manual' }
    virtualMachineProfile: {
      extensionProfile: {
        extensions: [
          {
            // Stands for the extension that your instances have already.
            name: 'bootstrap'
            properties: {
              publisher: 'Microsoft.Azure.Extensions'
              type: 'CustomScript'
              typeHandlerVersion: '2.1'
              autoUpgradeMinorVersion: true
              settings: { commandToExecute: 'echo bootstrapped' }
            }
          }
          {
            name: 'Afterboot'
            properties: {
              publisher: publisher
              type: extensionType
              typeHandlerVersion: extensionVersion
              autoUpgradeMinorVersion: true
              forceUpdateTag: forceUpdateTag
              // Name every other extension. Then a step's reboot cannot cut one off, and the guest agent
              // does not stop at Afterboot, during which it would upload no status and deliver no settings.
              provisionAfterExtensions: ['bootstrap']
              settings: {
                managedIdentity: { clientId: identity.properties.clientId }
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
        ]
      }
      storageProfile: {
        imageReference: { publisher: 'Canonical', offer: 'ubuntu-24_04-lts', sku: 'server', version: 'latest' }
        osDisk: { createOption: 'FromImage' }
      }
      osProfile: {
        computerNamePrefix: scaleSetName
        adminUsername: adminUsername
        linuxConfiguration: {
          disablePasswordAuthentication: true
          ssh: { publicKeys: [{ path: '/home/${adminUsername}/.ssh/authorized_keys', keyData: sshPublicKey }] }
        }
      }
      networkProfile: {
        networkInterfaceConfigurations: [
          {
            name: 'primary'
            properties: {
              primary: true
              ipConfigurations: [{ name: 'primary', properties: { subnet: { id: subnetId } } }]
            }
          }
        ]
      }
    }
  }
}
