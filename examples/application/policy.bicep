// Keeps one version on every Linux VM and scale set of a subscription that has a tag, now and in future.
// Deploy it again with a new version to update them.
targetScope = 'subscription'

@description('What publish.sh prints.')
param versionId string

@description('Machines that have this tag, with any value, get the application.')
param tagName string

@description('How many VMs, and how many scale sets, are changed at a time.')
@minValue(1)
@maxValue(30)
param atOnce int = 10

@description('Where the identity of the assignment is kept.')
param location string = deployment().location

var application = split(versionId, '/')[10]
var name = 'afterboot-${uniqueString(toLower(application))}'

var virtualMachineContributor = '9980e02c-c2be-4d73-94e8-173b1dc7cf3c'
// To name a version, of this application or of another on the same machine, the identity must be able to read it.
var reader = 'acdd72a7-3385-48ef-bd42-f606fba81ae7'
var roles = [virtualMachineContributor, reader]

// A policy names a machine's properties by these prefixes.
var targets = [
  { kind: 'virtualMachines', machine: 'Microsoft.Compute/virtualMachines/' }
  { kind: 'virtualMachineScaleSets', machine: 'Microsoft.Compute/virtualMachineScaleSets/virtualMachineProfile.' }
]

resource definitions 'Microsoft.Authorization/policyDefinitions@2023-04-01' = [
  for target in targets: {
    name: '${name}-${target.kind}'
    properties: {
      displayName: 'Put ${application} on ${target.kind}'
      mode: 'Indexed'
      parameters: { versionId: { type: 'String' } }
      policyRule: {
        if: {
          allOf: [
            { field: 'type', equals: 'Microsoft.Compute/${target.kind}' }
            { field: 'tags[\'${tagName}\']', exists: true }
            // AKS supports no change to its nodes by this way.
            { field: 'tags[\'aks-managed-poolName\']', exists: false }
            {
              anyOf: [
                { field: '${target.machine}storageProfile.osDisk.osType', equals: 'Linux' }
                { field: '${target.machine}osProfile.linuxConfiguration', exists: true }
              ]
            }
          ]
        }
        then: {
          effect: 'deployIfNotExists'
          details: {
            type: 'Microsoft.Compute/${target.kind}'
            name: '[field(\'name\')]'
            evaluationDelay: 'AfterProvisioningSuccess'
            roleDefinitionIds: map(roles, role => tenantResourceId('Microsoft.Authorization/roleDefinitions', role))
            existenceCondition: {
              count: {
                field: '${target.machine}applicationProfile.galleryApplications[*]'
                where: {
                  field: '${target.machine}applicationProfile.galleryApplications[*].packageReferenceId'
                  equals: '[parameters(\'versionId\')]'
                }
              }
              greater: 0
            }
            deployment: {
              properties: {
                mode: 'incremental'
                template: loadJsonContent('assign.json')
                parameters: {
                  kind: { value: target.kind }
                  targetName: { value: '[field(\'name\')]' }
                  versionId: { value: '[parameters(\'versionId\')]' }
                }
              }
            }
          }
        }
      }
    }
  }
]

resource both 'Microsoft.Authorization/policySetDefinitions@2023-04-01' = {
  name: name
  properties: {
    displayName: 'Put ${application} on VMs and scale sets'
    parameters: { versionId: { type: 'String' } }
    policyDefinitions: [
      for (target, i) in targets: {
        policyDefinitionId: definitions[i].id
        policyDefinitionReferenceId: target.kind
        parameters: { versionId: { value: '[parameters(\'versionId\')]' } }
      }
    ]
  }
}

resource assignment 'Microsoft.Authorization/policyAssignments@2023-04-01' = {
  name: name
  location: location
  identity: { type: 'SystemAssigned' }
  properties: {
    displayName: 'Put ${application} on machines with the tag ${tagName}'
    policyDefinitionId: both.id
    parameters: { versionId: { value: versionId } }
  }
}

resource grants 'Microsoft.Authorization/roleAssignments@2022-04-01' = [
  for role in roles: {
    name: guid(assignment.id, role)
    properties: {
      roleDefinitionId: subscriptionResourceId('Microsoft.Authorization/roleDefinitions', role)
      principalId: assignment.identity.principalId
      principalType: 'ServicePrincipal'
    }
  }
]

// The assignment acts on machines that are created or changed. These act on the rest.
resource remediations 'Microsoft.PolicyInsights/remediations@2021-10-01' = [
  for target in targets: {
    name: '${name}-${target.kind}-${uniqueString(versionId)}'
    properties: {
      policyAssignmentId: assignment.id
      policyDefinitionReferenceId: target.kind
      resourceDiscoveryMode: 'ReEvaluateCompliance'
      parallelDeployments: atOnce
      // Azure's default is to stop after 500.
      resourceCount: 50000
      failureThreshold: { percentage: json('0.1') }
    }
    dependsOn: [grants]
  }
]
