apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "ringfence.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "ringfence.labels" . | nindent 4 }}
data:
  ringfence.yaml: |
    {{- include "ringfence.config" . | nindent 4 }}
