{{/* A release's name has at most 53 characters, so this fits a label. */}}
{{- define "afterboot.name" -}}
afterboot-{{ .Release.Name }}
{{- end }}

{{- define "afterboot.labels" -}}
app.kubernetes.io/name: afterboot
app.kubernetes.io/instance: {{ quote .Release.Name }}
{{- end }}

{{/* The metadata of most objects. */}}
{{- define "afterboot.metadata" -}}
name: {{ include "afterboot.name" . }}
namespace: {{ quote .Release.Namespace }}
labels:
  {{- include "afterboot.labels" . | nindent 2 }}
{{- end }}

{{- define "afterboot.image" -}}
{{ required "Give image: where you have pushed the release's image, such as REGISTRY/afterboot:VERSION." .Values.image | quote }}
{{- end }}

{{/* Helm would have read 550.10 as 550.1 and "no" as false by now, so only text is taken. */}}
{{- define "afterboot.checkText" -}}
{{- if and .value (not (kindIs "string" .value)) }}
  {{- fail (printf "%s must be text, or Helm would change its numbers: write \"%s: |\", or use --set-file %s=FILE." .name .name .name) }}
{{- end }}
{{- if contains "\x00" (default "" .value) }}
  {{- fail (printf "%s is not in UTF-8: save the file as that." .name) }}
{{- end }}
{{- end }}

{{/* The node refuses these too, but by then every reader of the pods has them. */}}
{{- define "afterboot.checkPublic" -}}
{{- $refusal := "settings holds %s, and whoever can read the pods can read it: move that to protected." }}
{{- if regexMatch `([?&]|\\u0026)sig=[\w%+/]{20}` . }}
  {{- fail (printf $refusal "a SAS") }}
{{- end }}
{{- if regexMatch `://[^\s/:@$]+:[^\s/@$]+@` . }}
  {{- fail (printf $refusal "a URL with a password") }}
{{- end }}
{{- $keys := fromYaml . }}
{{- if hasKey $keys "storageAccountKey" }}
  {{- fail (printf $refusal "a storage account's key") }}
{{- end }}
{{- if kindIs "map" $keys.secrets }}
  {{- range $name, $secret := $keys.secrets }}
    {{- if not (kindIs "map" $secret) }}
      {{- fail (printf $refusal "the text of a secret") }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "afterboot.checkValues" -}}
{{- include "afterboot.checkText" (dict "name" "settings" "value" .Values.settings) }}
{{- include "afterboot.checkText" (dict "name" "protected" "value" .Values.protected) }}
{{- if not (or .Values.settings .Values.protected .Values.existingSecret.name) }}
  {{- fail "Give settings, as with --set-file settings=FILE." }}
{{- end }}
{{- if gt (len (default "" .Values.settings)) 100000 }}
  {{- fail "settings has more than 100,000 bytes, and every pod carries them: move scripts to files, or the steps to stepsFrom." }}
{{- end }}
{{- include "afterboot.checkPublic" (default "" .Values.settings) }}
{{- if and .Values.protected .Values.existingSecret.name }}
  {{- fail "Give protected or existingSecret.name, not both." }}
{{- end }}
{{- end }}

{{/*
Each version of the protected settings has a Secret of its own, so a pod always gets the one that it began with.
Whoever can read the pods sees this name. derivePassword is scrypt, which makes it slow to test guesses against.
*/}}
{{- define "afterboot.ownSecret" -}}
{{ include "afterboot.name" . }}-{{ derivePassword 1 "maximum" (toString .Values.protected) .Release.Namespace .Release.Name | sha256sum | trunc 10 }}
{{- end }}

{{- define "afterboot.unprivileged" -}}
runAsNonRoot: true
runAsUser: 65534
runAsGroup: 65534
readOnlyRootFilesystem: true
allowPrivilegeEscalation: false
capabilities: {drop: [ALL]}
{{- end }}
