{{- if .Values.taint.enabled }}
{{- $name := include "afterboot.name" . }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "afterboot.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
- {kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote .Release.Namespace }}}
---
# RBAC cannot narrow a patch to one taint of one Node, so this does.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "afterboot.labels" . | nindent 4 }}
spec:
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], resources: [nodes], operations: [UPDATE]}
  matchConditions:
  - name: afterboot
    expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ $name }}'
  variables:
  - name: key
    expression: "'{{ .Values.taint.key }}'"
  - name: before
    expression: oldObject.spec.?taints.orValue([])
  - name: after
    expression: object.spec.?taints.orValue([])
  validations:
  - message: Afterboot may only change the Node that its pod runs on.
    expression: object.metadata.name in request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([])
  - message: Afterboot may only remove its own taint, or add it as NoSchedule.
    expression: >-
      variables.before.all(t, t in variables.after || t.key == variables.key) &&
      variables.after.all(t, t in variables.before || (t.key == variables.key && t.effect == 'NoSchedule'))
  - message: Afterboot may change nothing but its taint.
    expression: >-
      object.metadata.?labels == oldObject.metadata.?labels &&
      object.metadata.?annotations == oldObject.metadata.?annotations &&
      object.metadata.?finalizers == oldObject.metadata.?finalizers &&
      object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
      object.spec.?unschedulable == oldObject.spec.?unschedulable &&
      object.spec.?providerID == oldObject.spec.?providerID &&
      object.spec.?podCIDRs == oldObject.spec.?podCIDRs
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "afterboot.labels" . | nindent 4 }}
spec: {policyName: {{ $name }}, validationActions: [Deny]}
{{- end }}
