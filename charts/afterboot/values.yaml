# Required: where you have pushed the release's image, such as REGISTRY/afterboot:0.2.0.
image: ""
imagePullSecrets: []

# The public settings, as text: use --set-file, or write "settings: |". Whoever can read the pods can read them.
settings: ""

# The protected settings, as text too. The chart keeps them in a Secret.
protected: ""
# Or a Secret of your own, in the release's namespace. Give each version of it a new name.
existingSecret:
  name: ""
  key: protected.yaml

# How many nodes may be changing at once.
maxUnavailable: 1
# Serving nodes take turns, also at the first install, and are drained and rebooted in their turn.
turns: true
# How often a pod tries a failure again. After that it only reports it.
retries: 2

# Holds a new node by a taint, and lets each pod remove that from its own node. It needs Kubernetes 1.30.
taint:
  enabled: false
  key: startup-taint.cluster-autoscaler.kubernetes.io/afterboot

# How long `helm uninstall` waits for the nodes. Keep it below Helm's --timeout.
uninstallSeconds: 240

nodeSelector:
  kubernetes.io/os: linux
# A virtual node has no machine to change.
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
      - matchExpressions:
        - {key: type, operator: NotIn, values: [virtual-kubelet]}
tolerations:
- operator: Exists
priorityClassName: system-node-critical
# Steps run outside the pod, so these do not limit them.
resources:
  requests: {cpu: 5m, memory: 32Mi}
podLabels: {}
podAnnotations: {}
