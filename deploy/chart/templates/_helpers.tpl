{{/* A StatefulSet's name may have 52 characters, and a Service's 63. */}}
{{- define "ringfence.name" -}}
{{- $name := ternary .Release.Name (printf "%s-ringfence" .Release.Name) (contains "ringfence" .Release.Name) -}}
{{- $name | trunc 52 | trimSuffix "-" -}}
{{- end -}}

{{- define "ringfence.secretName" -}}
{{- .Values.existingSecret | default (include "ringfence.name" .) -}}
{{- end -}}

{{- define "ringfence.selector" -}}
app.kubernetes.io/name: ringfence
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "ringfence.labels" -}}
{{ include "ringfence.selector" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{/* The daemon's config file: the user's, with what the chart decides. */}}
{{- define "ringfence.config" -}}
{{- $config := deepCopy .Values.config -}}
{{- $cluster := $config.cluster | default dict -}}
{{- range list "http" "grpc" "admin" "tls" "shutdown_delay" "admin_token_file" "read_token_file" "check_token_file" -}}
  {{- if hasKey $config . }}{{ fail (printf "config.%s is set by the chart: see values.yaml" .) }}{{ end -}}
{{- end -}}
{{- range list "bind" "advertise" "join" "peer_port" "secrets_file" "zone" "state_dir" -}}
  {{- if hasKey $cluster . }}{{ fail (printf "config.cluster.%s is set by the chart: see values.yaml" .) }}{{ end -}}
{{- end -}}
{{- if and (gt (int $cluster.min_members) 1) (ge (int $cluster.min_members) (int .Values.replicas)) -}}
  {{- fail "config.cluster.min_members must be less than replicas, or the loss of one pod would stop them all" -}}
{{- end -}}

{{- $_ := set $config "shutdown_delay" (printf "%ds" (int .Values.shutdownDelaySeconds)) -}}
{{- $_ = set $config "policies" ($config.policies | default (dict "default" (dict "limits" (list "100/min")))) -}}
{{- if .Values.tls.secretName -}}
  {{- $tls := dict "cert_file" "/etc/ringfence-tls/tls.crt" "key_file" "/etc/ringfence-tls/tls.key" -}}
  {{- if .Values.tls.requireClientCertificate -}}
    {{- $mutual := dict "client_ca_file" "/etc/ringfence-tls/ca.crt" -}}
    {{- $tls = merge $tls (dict "http" $mutual "grpc" $mutual) -}}
  {{- end -}}
  {{- $_ = set $config "tls" $tls -}}
{{- else if .Values.tls.requireClientCertificate -}}
  {{- fail "tls.requireClientCertificate needs tls.secretName" -}}
{{- end -}}
{{- toYaml $config -}}
{{- end -}}
