{{- include "afterboot.checkValues" . }}
{{- $name := include "afterboot.name" . }}
{{- $secrets := dict }}

{{- /* Helm deletes what an upgrade leaves out, so an earlier Secret is kept in while a pod has it. */}}
{{- range (lookup "v1" "Pod" .Release.Namespace "").items }}
  {{- if eq $name (dig "metadata" "labels" "afterboot.github.io/daemonset" "" .) }}
    {{- range .spec.volumes }}
      {{- if .secret }}
        {{- $_ := set $secrets .secret.secretName "" }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}
{{- range keys $secrets }}
  {{- $earlier := lookup "v1" "Secret" $.Release.Namespace . }}
  {{- if eq $name (dig "metadata" "labels" "afterboot.github.io/protected-of" "" $earlier) }}
    {{- $_ := set $secrets . (index $earlier.data "protected.yaml") }}
  {{- else }}
    {{- $_ := unset $secrets . }}
  {{- end }}
{{- end }}

{{- with .Values.protected }}
  {{- $_ := set $secrets (include "afterboot.ownSecret" $) (b64enc .) }}
{{- end }}

{{- range $secret, $content := $secrets }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ $secret }}
  namespace: {{ quote $.Release.Namespace }}
  labels:
    afterboot.github.io/protected-of: {{ $name }}
    {{- include "afterboot.labels" $ | nindent 4 }}
immutable: true
data:
  protected.yaml: {{ quote $content }}
{{- end }}
