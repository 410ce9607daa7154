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

{{/* The names of ports 8080, 8081 and 9090. Meshes and gateways take a port's protocol from its name. */}}
{{- define "ringfence.ports" -}}
{{- ternary "http grpc admin" "https tls-grpc https-admin" (empty .Values.tls.secretName) -}}
{{- end -}}

{{- define "ringfence.image" -}}
{{- required "set image to one that you built with deploy/image, as no image is published" .Values.image | quote -}}
{{- end -}}

{{/* What the daemon's pods share with the one that checks their config. */}}
{{- define "ringfence.pod" -}}
automountServiceAccountToken: false
# A Service with this chart's name would add variables that look like the daemon's own.
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  # Otherwise each start would open the state's files to the group.
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- range $field, $value := pick .Values "imagePullSecrets" "nodeSelector" "tolerations" "priorityClassName" }}
{{- if $value }}
{{ $field }}: {{ toJson $value }}
{{- end }}
{{- end }}
{{- end -}}

{{- define "ringfence.containerSecurity" -}}
{allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
{{- end -}}

{{/* The daemon's resources. Its listeners take up to 512 MB, and the rest is for keys, ids and the collector. */}}
{{- define "ringfence.resources" -}}
{{- $resources := deepCopy (.Values.resources | default dict) -}}
{{- if not ($resources.limits).memory -}}
  {{- $keys := ((.Values.config).cluster).max_keys | int64 | default 1000000 -}}
  {{- $requested := include "ringfence.mebibytes" (($resources.requests).memory | default 0) -}}
  {{- $limit := max (add 512 (div (mul 3 $keys) 1024)) (add1 $requested) -}}
  {{- $_ := set $resources "limits" (set ($resources.limits | default dict) "memory" (printf "%dMi" $limit)) -}}
{{- end -}}
{{- toJson $resources -}}
{{- end -}}

{{/* A quantity of memory, in whole MiB. */}}
{{- define "ringfence.mebibytes" -}}
{{- $units := dict "" 1 "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "Ki" 1024 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 -}}
{{- $number := regexFind `^[0-9.]+([eE][+]?[0-9]+)?` (toString .) -}}
{{- $unit := get $units (trimPrefix $number (toString .)) -}}
{{- if not (and $number $unit) }}{{ fail (printf "resources: %v is not an amount of memory, such as 2Gi" .) }}{{ end -}}
{{- div (mulf $number $unit | int64) 1048576 -}}
{{- end -}}
