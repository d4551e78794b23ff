# Keeps kubelet.service from starting, also across the reboot. No step may need the kubelet.
kubernetes: {hold: kubelet}
steps:
- name: hugepages
  run: echo 'vm.nr_hugepages = 1024' >/etc/sysctl.d/90-hugepages.conf
  reboot: after
  verify: test "$(sysctl -n vm.nr_hugepages)" = 1024
