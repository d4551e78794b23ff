// One version of an application of gallery.bicep. New settings need a new version number.

param application string

@description('Three numbers, such as 1.0.0.')
param version string

@description('The folder that has afterboot or afterboot.exe, and the settings.json of `afterboot render --format application`.')
param folderUrl string

@description('Other regions that have VMs.')
param moreRegions array = []

@allowed(['Linux', 'Windows'])
param os string = 'Linux'

param galleryName string = 'afterboot'
param location string = resourceGroup().location

// With exec the manager waits for Afterboot itself. A shell would end at a shutdown, and pass for a failure. Windows has no exec.
var systems = {
  Linux: { program: 'afterboot', start: 'exec ./afterboot' }
  Windows: { program: 'afterboot.exe', start: '.\\afterboot.exe' }
}
var program = systems[os].program
var apply = '${systems[os].start} apply settings.json --name ${application}'
var remove = '${systems[os].start} remove --name ${application}'

// scriptBehaviorAfterReboot needs this API version. An older Bicep has no types for it.
#disable-next-line BCP081
resource published 'Microsoft.Compute/galleries/applications/versions@2024-03-03' = {
  name: '${galleryName}/${application}/${version}'
  location: location
  properties: {
    publishingProfile: {
      source: {
        mediaLink: '${folderUrl}/${program}'
        defaultConfigurationLink: '${folderUrl}/settings.json'
      }
      manageActions: {
        install: apply
        // Without this a new version would start with a removal, and every step would run again.
        update: apply
        remove: remove
      }
      settings: {
        packageFileName: program
        configFileName: 'settings.json'
        scriptBehaviorAfterReboot: 'Rerun'
      }
      targetRegions: [for region in union([location], moreRegions): { name: region }]
    }
  }
}

output versionId string = published.id
