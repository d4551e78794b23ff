# A new node gets a driver, reboots to load it, joins an inventory and says hello.
# Each script keeps to the simulated machine's folder, $AFTERBOOT_ROOT, so the demo is safe without an overlay too.
trustedSources:
  - https://acct.blob.core.windows.net/hooks/

steps:
  - name: driver
    files:
      - https://acct.blob.core.windows.net/hooks/install-driver.sh
    run: ./install-driver.sh
    reboot: after
    verify: |
      cd "${AFTERBOOT_ROOT:?}"
      test "$(cat opt/driver/installed-in-boot)" != "$(cat proc/sys/kernel/random/boot_id)"
      echo "This is a new boot, and driver $(cat opt/driver/version) is in place"

  - name: enrol
    secrets: [ENROL_TOKEN]
    run: |
      echo "Got a token of ${#ENROL_TOKEN} characters"
      echo "Printing it is a mistake: $ENROL_TOKEN"

  - name: greet
    env:
      GREETING: Hello, fleet
    run: echo "$GREETING" | tee "${AFTERBOOT_ROOT:?}/etc/motd"
