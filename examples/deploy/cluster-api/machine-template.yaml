# Workers that run Afterboot, for Cluster API Azure. Run identity.sh first, then:
#
#   clusterctl generate yaml --from machine-template.yaml | kubectl apply -f -
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: AzureMachineTemplate
metadata:
  name: ${CLUSTER_NAME}-afterboot
spec:
  template:
    spec:
      vmSize: Standard_D2s_v5
      osDisk: {osType: Linux, diskSizeGB: 128}
      identity: UserAssigned
      userAssignedIdentities:
        # The cloud provider uses the first one, so list any that your workers have before this.
        - providerID: azure://${IDENTITY_ID}
      vmExtensions:
        - name: Afterboot # Cluster API Azure sends the name as the type, too
          publisher: ${PUBLISHER}
          version: "0.2"
          # Every value must be a string, so lists and objects are JSON in one.
          settings:
            managedIdentity: '{"resourceId": "${IDENTITY_ID}"}'
            trustedSources: https://${STORAGE_ACCOUNT}.blob.core.windows.net/hooks/
            # On an autoscaled pool use a taint: the autoscaler counts a cordoned node as arrived, and adds more.
            kubernetes: '{"hold": "cordon"}'
            steps: |
              [
                {
                  "name": "install",
                  "files": ["https://${STORAGE_ACCOUNT}.blob.core.windows.net/hooks/install.sh"],
                  "run": "./install.sh",
                  "waitFor": ["cloud-init", "package-lock"]
                },
                {
                  "name": "enrol",
                  "run": "umask 077; printenv ENROL_TOKEN >/etc/enrol-token",
                  "verify": "test -s /etc/enrol-token",
                  "secrets": ["ENROL_TOKEN"]
                }
              ]
          # Whoever can read this object can read these, so the secret itself stays in Key Vault.
          protectedSettings:
            secrets: '{"ENROL_TOKEN": {"keyVault": "https://${KEY_VAULT}.vault.azure.net/secrets/enrol-token"}}'
