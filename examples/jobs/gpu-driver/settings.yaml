# A new Ubuntu GPU node gets a kernel and NVIDIA's driver for it, with a reboot after each.
# No pod lands until every card answers.
#
# Create the VMs with Secure Boot off: it refuses the unsigned module that this builds, and Trusted Launch
# may turn it on. To keep it on, install Ubuntu's signed linux-modules-nvidia packages instead.
#
# Put NVIDIA's installer into blobs/, and upload that folder to the container "drivers". Then:
#
#   afterboot render settings.yaml --blobs blobs --out settings.json \
#     --protected protected.yaml --protected-out protected.json
#
# The pool's identity needs Storage Blob Data Reader and Key Vault Secrets User.

trustedSources: https://contoso.blob.core.windows.net/drivers/

# The pool's kubelets register with startup-taint.cluster-autoscaler.kubernetes.io/afterboot:NoSchedule,
# since a cordon could come after the first pod.
kubernetes:
  hold: taint
  kubeconfigSecret: RELEASE_KUBECONFIG

# The kernel, nouveau and the driver take one each at most. A fourth would be a loop.
maxReboots: 3

# There is no "reboots" key on purpose. A new node reboots at once, and a node that is serving
# leaves an update's reboot to kured, which drains it first.

steps:
  # A driver may not build on a kernel that came after it, so both are pinned. The newest installed
  # kernel is the one that boots: start from an image whose own is no newer than this.
  - name: kernel
    env:
      KERNEL: 6.8.0-1017-azure
    waitFor: [cloud-init, package-lock]
    run: {file: scripts/kernel.sh}
    reboot: ifRequired
    verify: |
      echo "The VM has booted $(uname -r), and should have booted $KERNEL"
      test "$(uname -r)" = "$KERNEL"
    timeout: 20m
    retries: 3 # mirrors have bad minutes
    retryDelay: 30s

  # For a new version, change it here and in the URL. The kernel step is left alone.
  - name: driver
    rerunAfter: kernel
    env: &driver
      DRIVER_VERSION: 550.127.08
    files:
      - uri: https://contoso.blob.core.windows.net/drivers/NVIDIA-Linux-x86_64-550.127.08.run
        name: installer.run
    run: {file: scripts/driver.sh}
    reboot: after
    verify: test "$(modinfo --field version nvidia)" = "$DRIVER_VERSION"
    timeout: 30m

  # A card can be missing after any boot, not only the first. A new driver would not bring it back,
  # so this is a step of its own, and not the driver's verify.
  - name: cards
    when: everyBoot
    env: *driver
    run: {file: scripts/cards.sh}
    timeout: 2m
