{{- $name := include "afterboot.name" . }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "afterboot.metadata" . | nindent 2 }}
automountServiceAccountToken: false
---
# It is there even without rules. A list's name is the same in every namespace, and so is this
# object's, so Helm refuses a second release that would take the list over.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- include "afterboot.labels" . | nindent 4 }}
{{- if .Values.taint.enabled }}
rules:
- apiGroups: [""]
  resources: [nodes]
  verbs: [get, patch]
{{- end }}
