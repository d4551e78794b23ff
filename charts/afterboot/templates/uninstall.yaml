{{- define "afterboot.uninstallName" -}}
uninstall-{{ .Release.Name }}
{{- end }}

{{- /* These objects, and their right to change the DaemonSet, exist only during `helm uninstall`. */}}
{{- define "afterboot.uninstallMetadata" -}}
name: {{ include "afterboot.uninstallName" . }}
namespace: {{ quote .Release.Namespace }}
labels:
  {{- include "afterboot.labels" . | nindent 2 }}
annotations:
  helm.sh/hook: pre-delete
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}

{{- $name := include "afterboot.uninstallName" . }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "afterboot.uninstallMetadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "afterboot.uninstallMetadata" . | nindent 2 }}
rules:
- apiGroups: [apps]
  resources: [daemonsets]
  resourceNames: [{{ include "afterboot.name" . }}]
  verbs: [patch]
- apiGroups: [""]
  resources: [pods]
  verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "afterboot.uninstallMetadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
- {kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote .Release.Namespace }}}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "afterboot.uninstallMetadata" . | nindent 2 }}
    helm.sh/hook-weight: "1"
    helm.sh/hook-output-log-policy: hook-failed
spec:
  ttlSecondsAfterFinished: 3600 # for one that has failed, and says why
  # A pod that a drain or a reboot has ended is replaced. One that has given up is not.
  podFailurePolicy:
    rules:
    - action: FailJob
      onExitCodes: {operator: In, values: [1]}
  template:
    metadata:
      labels:
        {{- include "afterboot.labels" . | nindent 8 }}
    spec:
      hostNetwork: true
      automountServiceAccountToken: false
      enableServiceLinks: false
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      priorityClassName: {{ quote .Values.priorityClassName }}
      nodeSelector: {kubernetes.io/os: linux}
      affinity: {{ toJson .Values.affinity }}
      # Every node may be held. But this pod must not go to one that is down, so it does not tolerate all.
      tolerations:
      - {key: node.kubernetes.io/unschedulable, operator: Exists}
      - {key: {{ quote .Values.taint.key }}, operator: Exists}
      - {key: CriticalAddonsOnly, operator: Exists}
      - {key: node-role.kubernetes.io/control-plane, operator: Exists}
      {{- range .Values.tolerations }}
      {{- if .key }}
      - {{ toJson . }}
      {{- end }}
      {{- end }}
      serviceAccountName: {{ $name }}
      restartPolicy: Never
      containers:
      - name: uninstall
        image: {{ include "afterboot.image" . }}
        args: [pod, uninstall, {{ quote .Release.Namespace }}, {{ include "afterboot.name" . }}, --timeout={{ int .Values.uninstallSeconds }}s]
        terminationMessagePolicy: FallbackToLogsOnError
        securityContext:
          {{- include "afterboot.unprivileged" . | nindent 10 }}
        resources: {{ toJson .Values.resources }}
        volumeMounts:
        - {name: account, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
      volumes:
      - name: account
        projected:
          sources:
          - serviceAccountToken: {path: token}
          - configMap: {name: kube-root-ca.crt}
