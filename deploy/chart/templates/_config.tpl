{{/* The daemon's config file: the user's, with what the chart decides. */}}
{{- define "ringfence.config" -}}
{{- include "ringfence.settings" . }}
{{- $rules := pick (.Values.config | default dict) "envoy" -}}
{{- $_ := set $rules "policies" ((.Values.config).policies | default (dict "default" (dict "limits" (list "100/min")))) -}}
{{- range $field, $value := $rules }}
{{- include "ringfence.refuseMisread" (list $field $field $value) }}
{{ $field }}: {{- ternary $value (toYaml $value) (kindIs "string" $value) | nindent 2 }}
{{- end -}}
{{- end -}}

{{/* All of that file but its policies and Envoy's rules. */}}
{{- define "ringfence.settings" -}}
{{- $config := omit (.Values.config | default dict | deepCopy) "policies" "envoy" -}}
{{- $cluster := $config.cluster | default dict -}}
{{- range list "http" "grpc" "admin" "tls" "shutdown_delay" "admin_token_file" "read_token_file" "check_token_file" -}}
  {{- if hasKey $config . }}{{ fail (printf "config.%s is set by the chart: see values.yaml" .) }}{{ end -}}
{{- end -}}
{{- range list "bind" "advertise" "join" "peer_port" "secrets_file" "zone" "state_dir" -}}
  {{- if hasKey $cluster . }}{{ fail (printf "config.cluster.%s is set by the chart: see values.yaml" .) }}{{ end -}}
{{- end -}}
{{- if ($config.webhook).secret_file -}}
  {{- fail "config.webhook.secret_file is set by the chart: see values.yaml" -}}
{{- end -}}
{{- $least := int $cluster.min_members -}}
{{- if and (gt $least 1) (ge $least (int .Values.replicas)) -}}
  {{- fail "config.cluster.min_members must be less than replicas, or the loss of one pod would stop them all" -}}
{{- else if and (gt $least 1) (le (mul 2 $least) (int64 .Values.replicas)) -}}
  {{- fail "config.cluster.min_members must be more than half of replicas, or both sides of a split would decide" -}}
{{- end -}}

{{- if not (hasKey $cluster "name") -}}
  {{- /* A running cluster keeps its name, even an empty one: its members and volumes would refuse another. */ -}}
  {{- $name := printf "%s/%s" .Release.Namespace (include "ringfence.name" .) -}}
  {{- with lookup "v1" "ConfigMap" .Release.Namespace (include "ringfence.name" .) -}}
    {{- $name = ((get .data "ringfence.yaml" | fromYaml).cluster).name | default "" -}}
  {{- end -}}
  {{- $_ := set $cluster "name" $name -}}
{{- end -}}
{{- $_ := set $config "cluster" $cluster -}}
{{- $_ = set $config "shutdown_delay" (printf "%ds" (int .Values.shutdownDelaySeconds)) -}}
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

{{/*
Helm reads 007 as 7 and NO as false before any template runs, so a name that is a number or a truth may not be the one
that was written. The arguments are the top field, the path to a value, and the value.
*/}}
{{- define "ringfence.refuseMisread" -}}
{{- $top := index . 0 }}{{ $path := index . 1 }}{{ $value := index . 2 -}}
{{- $advice := printf `may not be what you wrote, since Helm reads 007 as 7 and NO as false. Write "%s: |" to keep all of it as text` $top -}}
{{- if kindIs "map" $value -}}
  {{- range $name, $inner := $value -}}
    {{- if regexMatch `^(true|false|-?\.inf|\.nan|-?(0|[1-9][0-9]*)(\.[0-9]+)?(e[-+][0-9]+)?)$` $name -}}
      {{- fail (printf "config.%s: the name %s %s" $path $name $advice) -}}
    {{- end -}}
    {{- include "ringfence.refuseMisread" (list $top (printf "%s.%s" $path $name) $inner) -}}
  {{- end -}}
{{- else if kindIs "slice" $value -}}
  {{- range $value }}{{ include "ringfence.refuseMisread" (list $top $path .) }}{{ end -}}
{{- else if and (not (kindIs "string" $value)) (not (kindIs "invalid" $value)) -}}
  {{- if regexMatch `^envoy\.(domain|descriptor|shared|policy|tier|name|replaces)$` $path -}}
    {{- fail (printf "config.%s: the value %v %s" $path $value $advice) -}}
  {{- end -}}
{{- end -}}
{{- end -}}
