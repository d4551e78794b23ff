{{- include "afterboot.checkValues" . }}
{{- $name := include "afterboot.name" . }}
{{- $secret := .Values.existingSecret }}
{{- if .Values.protected }}
  {{- $secret = dict "name" (include "afterboot.ownSecret" .) "key" "protected.yaml" }}
{{- end }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "afterboot.metadata" . | nindent 2 }}
spec:
  selector:
    matchLabels: {afterboot.github.io/daemonset: {{ $name }}}
  updateStrategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: {{ int .Values.maxUnavailable }}}
  template:
    metadata:
      labels:
        afterboot.github.io/daemonset: {{ $name }}
        {{- include "afterboot.labels" . | nindent 8 }}
        {{- with omit (default dict .Values.podLabels) "afterboot.github.io/daemonset" "app.kubernetes.io/name" "app.kubernetes.io/instance" }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      annotations:
        {{- /* A pod keeps the settings that it began with. The escape keeps Helm from deleting the words "<no value>". */}}
        afterboot.github.io/settings: {{ default "" .Values.settings | quote | replace "<" "\\x3c" }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      hostNetwork: true
      automountServiceAccountToken: false
      enableServiceLinks: false
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      priorityClassName: {{ quote .Values.priorityClassName }}
      tolerations: {{ toJson .Values.tolerations }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      affinity: {{ toJson .Values.affinity }}
      serviceAccountName: {{ $name }}
      hostPID: true
      initContainers:
      # It ends with the result of the steps, and runs again after each reboot.
      - name: afterboot
        image: {{ include "afterboot.image" . }}
        args:
        - pod
        - $(TASK)
        - --name={{ .Release.Name }}
        - --settings=/settings/settings.yaml
        - --removal-errors=/notes/removal-errors
        - --deployment=$(POD_UID)
        - --retries={{ int .Values.retries }}
        {{- if $secret.name }}
        - --protected=/protected/protected.yaml
        {{- end }}
        {{- if .Values.turns }}
        - --turns={{ .Release.Namespace }}/{{ $name }}
        - --max-unavailable={{ int .Values.maxUnavailable }}
        {{- end }}
        {{- if .Values.taint.enabled }}
        - --taint={{ .Values.taint.key }}
        - --token-volume=/token
        {{- end }}
        env:
        - {name: TASK, value: apply} # the uninstall's Job makes it "remove"
        - name: POD_UID
          valueFrom: {fieldRef: {fieldPath: metadata.uid}}
        terminationMessagePolicy: FallbackToLogsOnError
        securityContext: {privileged: true, runAsUser: 0, readOnlyRootFilesystem: true}
        resources: {{ toJson .Values.resources }}
        volumeMounts:
        - {name: settings, mountPath: /settings, readOnly: true}
        - {name: notes, mountPath: /notes}
        {{- if $secret.name }}
        - {name: protected, mountPath: /protected, readOnly: true}
        {{- end }}
        {{- if .Values.taint.enabled }}
        - {name: token, mountPath: /token, readOnly: true}
        {{- end }}
      containers:
      - name: idle
        image: {{ include "afterboot.image" . }}
        args: [pod, idle]
        securityContext:
          {{- include "afterboot.unprivileged" . | nindent 10 }}
        resources: {{ toJson .Values.resources }}
      volumes:
      - {name: notes, emptyDir: {}}
      - name: settings
        downwardAPI:
          items:
          - path: settings.yaml
            fieldRef: {fieldPath: "metadata.annotations['afterboot.github.io/settings']"}
      {{- if $secret.name }}
      - name: protected
        secret:
          secretName: {{ quote $secret.name }}
          items: [{key: {{ quote $secret.key }}, path: protected.yaml}]
          defaultMode: 256 # 0400
          optional: true # for the removal; without the Secret nothing is applied
      {{- end }}
      {{- if .Values.taint.enabled }}
      - name: token
        projected:
          defaultMode: 256
          sources: [{serviceAccountToken: {path: token}}]
      {{- end }}
