# Cordons the Node with the kubelet's own credential, until someone runs `afterboot signal registered`.
# On an autoscaled pool use taint.yaml: the autoscaler counts a cordoned node as arrived, and adds more.
kubernetes: {hold: cordon}
steps:
- name: tune
  run: |
    echo 'vm.max_map_count = 262144' >/etc/sysctl.d/90-search.conf
    sysctl --system
  verify: test "$(sysctl -n vm.max_map_count)" = 262144
- name: registered
  wait: {}
  timeout: 30m
