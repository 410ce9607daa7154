{{- if not .Values.existingSecret }}
{{- /* Pods with a new secret could not join the old ones, and every count would be lost. */}}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace (include "ringfence.name" .)).data | default dict }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "ringfence.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "ringfence.labels" . | nindent 4 }}
data:
  {{- range list "secrets" "admin-token" "read-token" "check-token" }}
  {{ . }}: {{ get $kept . | default (randAlphaNum 43 | b64enc) | quote }}
  {{- end }}
  {{- if or ((.Values.config).webhook).url (hasKey $kept "webhook-secret") }}
  webhook-secret: {{ get $kept "webhook-secret" | default (printf "whsec_%s" (randBytes 32) | b64enc) | quote }}
  {{- end }}
{{- end }}
