# The next step after settings.yaml. It REBOOTS the VM, so deploy it with DETACH=true. Azure then shows success
# before the reboot, and `afterboot status --wait` on the VM has the result.
# It needs the secret that secret-and-reboot.protected.yaml names.
steps:
  - name: tune
    run: echo 'net.core.somaxconn = 4096' >/etc/sysctl.d/90-app.conf
    waitFor: [cloud-init]
    reboot: after
  - name: enrol
    run: install -m 600 /dev/stdin /etc/app-token <<<"$ENROL_TOKEN"
    secrets: [ENROL_TOKEN]
    verify: test -s /etc/app-token
  - name: scratch
    run: mkdir -p /run/app
    when: everyBoot
