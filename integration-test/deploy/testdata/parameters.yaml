# What the tests give to a template's or a script's parameter that has no default. Case and
# underscores do not count, so subnetId is also subnet_id and SUBNET_ID.
adminPassword: only-for-the-tests
clusterName: cluster
enrolToken: canary-that-must-stay-secret
folderUrl: https://acct.blob.core.windows.net/hooks/9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08
identityId: /subscriptions/00000000-0000-0000-0000-000000000000/resourcegroups/group/providers/Microsoft.ManagedIdentity/userAssignedIdentities/nodes
keyVault: contoso
location: eastus
principalId: 00000000-0000-0000-0000-000000000001
protectedText: "secrets: {ENROL_TOKEN: canary-that-must-stay-secret}"
publisher: Contoso.Platform
resourceGroupName: group
scaleSetName: pool
sshPublicKey: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAWJYYd5/rfOsoZ+SrjNTc+zdLZkNxWGqy3DBANL/MP9
storageAccount: acct
storageAccountName: acct
subnetId: /subscriptions/00000000-0000-0000-0000-000000000000/resourceGroups/group/providers/Microsoft.Network/virtualNetworks/network/subnets/default
vmName: vm
