# Installs an endpoint sensor, enrols it with a secret token, and waits until it is healthy.
# "sensorctl" stands for your vendor's tool.
#
# Put the vendor's package into blobs/, and upload that folder to the container "packages". Then:
#
#   afterboot render settings.yaml --blobs blobs --out settings.json \
#     --protected protected.yaml --protected-out protected.json
#
# The VM's identity needs Storage Blob Data Reader.
# Removing the extension runs no step. To retire a sensor, first deploy one that unenrols it.

trustedSources: https://contoso.blob.core.windows.net/packages/

steps:
  # It does not name the token, so it neither sees it nor runs again when it changes.
  - name: install
    waitFor: [cloud-init, package-lock]
    files:
      - uri: https://contoso.blob.core.windows.net/packages/sensor_7.18.0_amd64.deb
        name: sensor.deb
    run: {file: scripts/install.sh}
    reboot: ifRequired # for its kernel module
    verify: sensorctl version # so that an update puts back a sensor that was removed
    retries: 2

  # The check is a guard. After a rotation it still passes, so only new machines use the new token,
  # and the others say that the change was not applied. Write verify in its place to enrol them all again.
  - name: enrol
    secrets: EDR_TOKEN
    check: {file: scripts/is-enrolled.sh}
    run: {file: scripts/enrol.sh}
    timeout: 5m
    retries: 3

  - name: healthy
    rerunAfter: [install, enrol]
    run: until sensorctl health; do sleep 2; done
    timeout: 10m
