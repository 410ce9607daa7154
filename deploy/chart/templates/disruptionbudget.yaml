apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "ringfence.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "ringfence.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "ringfence.selector" . | nindent 6 }}
