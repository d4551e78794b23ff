// One version of an application of gallery.bicep. New settings need a new version number.

param application string

@description('Three numbers, such as 1.0.0.')
param version string

@description('The folder that has afterboot, and the settings.json of `afterboot render --format application`.')
param folderUrl string

@description('Other regions that have VMs.')
param moreRegions array = []

param galleryName string = 'afterboot'
param location string = resourceGroup().location

// With exec the manager waits for Afterboot itself. A shell would end at a shutdown, and pass for a failure.
var apply = 'exec ./afterboot apply settings.json --name ${application}'
var remove = 'exec ./afterboot remove --name ${application}'

// scriptBehaviorAfterReboot needs this API version. An older Bicep has no types for it.
#disable-next-line BCP081
resource published 'Microsoft.Compute/galleries/applications/versions@2024-03-03' = {
  name: '${galleryName}/${application}/${version}'
  location: location
  properties: {
    publishingProfile: {
      source: {
        mediaLink: '${folderUrl}/afterboot'
        defaultConfigurationLink: '${folderUrl}/settings.json'
      }
      manageActions: {
        install: apply
        // Without this a new version would start with a removal, and every step would run again.
        update: apply
        remove: remove
      }
      settings: {
        packageFileName: 'afterboot'
        configFileName: 'settings.json'
        scriptBehaviorAfterReboot: 'Rerun'
      }
      targetRegions: [for region in union([location], moreRegions): { name: region }]
    }
  }
}

output versionId string = published.id
