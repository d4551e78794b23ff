# This reboots the VM. Its identity needs Key Vault Secrets User on the secret.
secrets:
  ENROL_TOKEN: {keyVault: https://contoso.vault.azure.net/secrets/enrol-token}
steps:
  - name: swappiness
    run: echo 'vm.swappiness = 10' >/etc/sysctl.d/90-swappiness.conf
    reboot: after
    verify: test "$(cat /proc/sys/vm/swappiness)" = 10
  - name: enrol
    secrets: [ENROL_TOKEN]
    run: test -n "$ENROL_TOKEN" && touch /etc/enrolled
