# Runs a node on CI's own Kubernetes build, from a private registry, without Docker or the Azure CLI.
# Cluster API takes only strings as settings, so render these for an AzureMachineTemplate's vmExtensions:
#
#   afterboot render settings.yaml --format strings
#
# The identity needs AcrPull. A role that is still on its way is waited for, until the deadline.

managedIdentity:
  clientId: 31b403aa-c364-4240-a7ff-d85fb6cd7232
trustedSources: oci://contoso.azurecr.io/kubernetes
deadline: 30m

# Cluster API Azure adds extensions once the VM is up, when cloud-init's `kubeadm join` is under way. So
# "hold: kubelet" would come too late, or make the join give up. The node joins on the image's kubelet, and
# is cordoned until it runs the new one. Use a taint, as gpu-driver does, if no pod may land before
# that cordon, or if the pool is autoscaled: the autoscaler counts a cordoned node as arrived, and adds more.
kubernetes:
  hold: cordon

steps:
  # These come first, so that the new kubelet finds them. Their pods need imagePullPolicy: IfNotPresent.
  - name: images
    runtime: containerd # in its k8s.io namespace
    pull:
      - contoso.azurecr.io/kubernetes/kube-proxy:ci
      - contoso.azurecr.io/kubernetes/pause:3.10

  # Each update asks what the tag stands for, and the status has the digest. Add @sha256:… to pin it.
  # The old binary is replaced only once the new one is whole and verified.
  - name: kubelet
    waitFor: cloud-init # so that the join is left in peace
    pull:
      image: contoso.azurecr.io/kubernetes/kubelet:ci
      extract:
        /usr/local/bin/kubelet: /usr/bin/kubelet

  - name: restart
    rerunAfter: kubelet
    run: {file: scripts/restart.sh}
    verify: systemctl is-active kubelet
