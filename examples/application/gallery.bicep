// A gallery with one application, and the private container that its versions are published from.
// The gallery reads that by its own identity, so no version holds a SAS. VMs never read it.

@description('The name of the application, and of its list on each VM.')
@maxLength(80)
param application string

@description('The object id of the user or the pipeline that uploads.')
param publisherId string

@allowed(['Linux', 'Windows'])
param os string = 'Linux'

param galleryName string = 'afterboot'
param location string = resourceGroup().location

// Microsoft asks for this role for a gallery's identity too.
var blobDataContributor = subscriptionResourceId(
  'Microsoft.Authorization/roleDefinitions',
  'ba92f5b4-2d11-453d-a403-e96b0029c9fe'
)

resource account 'Microsoft.Storage/storageAccounts@2023-01-01' = {
  name: 'afterboot${uniqueString(resourceGroup().id, galleryName)}'
  location: location
  kind: 'StorageV2'
  sku: { name: 'Standard_LRS' }
  properties: {
    allowBlobPublicAccess: false
    allowSharedKeyAccess: false
    minimumTlsVersion: 'TLS1_2'
  }

  resource blobs 'blobServices' = {
    name: 'default'

    resource container 'containers' = {
      name: 'versions'
    }
  }
}

resource identity 'Microsoft.ManagedIdentity/userAssignedIdentities@2023-01-31' = {
  name: '${galleryName}-gallery'
  location: location
}

resource galleryReads 'Microsoft.Authorization/roleAssignments@2022-04-01' = {
  name: guid(account.id, identity.id, blobDataContributor)
  scope: account::blobs::container
  properties: {
    roleDefinitionId: blobDataContributor
    principalId: identity.properties.principalId
    principalType: 'ServicePrincipal'
  }
}

resource publisherWrites 'Microsoft.Authorization/roleAssignments@2022-04-01' = {
  name: guid(account.id, publisherId, blobDataContributor)
  scope: account::blobs::container
  properties: {
    roleDefinitionId: blobDataContributor
    principalId: publisherId
  }
}

// A gallery has an identity from this API version on. An older Bicep has no types for it.
#disable-next-line BCP081
resource gallery 'Microsoft.Compute/galleries@2024-03-03' = {
  name: galleryName
  location: location
  tags: { madeFor: 'afterboot' }
  identity: {
    type: 'UserAssigned'
    userAssignedIdentities: { '${identity.id}': {} }
  }
  properties: {}
}

#disable-next-line BCP081
resource definition 'Microsoft.Compute/galleries/applications@2024-03-03' = {
  parent: gallery
  name: application
  location: location
  properties: { supportedOSType: os }
}

output containerUrl string = '${account.properties.primaryEndpoints.blob}${account::blobs::container.name}'
