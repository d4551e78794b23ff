# For vm.sh and scale-set.sh. Put your storage account's name in place of acct.
trustedSources: [https://acct.blob.core.windows.net/hooks/]
steps:
  - name: install
    files: [https://acct.blob.core.windows.net/hooks/install.sh]
    run: ./install.sh
    waitFor: [cloud-init, package-lock]
    reboot: ifRequired

  - name: enrol
    run: umask 077; printenv ENROL_TOKEN >/etc/enrol-token
    verify: test -s /etc/enrol-token
    secrets: [ENROL_TOKEN]
