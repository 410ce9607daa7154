{{- /* Running pods ignore a bad config, and would fail at their next start. So the new image checks it first. */}}
{{- $name := printf "%s-validate" (include "ringfence.name" .) -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  annotations:
    helm.sh/hook: pre-upgrade
    helm.sh/hook-weight: "-1"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
data:
  ringfence.yaml: |
    {{- include "ringfence.config" . | nindent 4 }}
---
apiVersion: v1
kind: Pod
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  # The Services must not select it, and a mesh's sidecar would keep it from ending.
  labels: {{- merge (dict "app.kubernetes.io/name" "ringfence-validate" "sidecar.istio.io/inject" "false") .Values.podLabels | toYaml | nindent 4 }}
  annotations:
    helm.sh/hook: pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
    linkerd.io/inject: disabled
spec:
  restartPolicy: Never
  {{- include "ringfence.pod" . | nindent 2 }}
  containers:
    - name: validate
      image: {{ include "ringfence.image" . }}
      args: [validate, /etc/ringfence/ringfence.yaml]
      terminationMessagePolicy: FallbackToLogsOnError
      resources:
        requests: {cpu: 50m, memory: 64Mi}
        limits: {cpu: 500m, memory: 256Mi}
      securityContext: {{ include "ringfence.containerSecurity" . }}
      volumeMounts:
        - {name: config, mountPath: /etc/ringfence, readOnly: true}
  volumes:
    - name: config
      configMap: {name: {{ $name }}}
