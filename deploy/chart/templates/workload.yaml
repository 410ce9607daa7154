{{- $name := include "ringfence.name" . }}
{{- $scheme := ternary "HTTP" "HTTPS" (empty .Values.tls.secretName) }}
{{- $ports := include "ringfence.ports" . | split " " }}
{{- $resources := include "ringfence.resources" . | fromJson }}
{{- $webhook := not (empty ((.Values.config).webhook).url) }}
{{- $kind := ternary "StatefulSet" "Deployment" .Values.state.enabled }}

{{- $kubectl := printf "kubectl -n %s" .Release.Namespace }}
{{- with lookup "apps/v1" (ternary "Deployment" "StatefulSet" .Values.state.enabled) .Release.Namespace $name }}
  {{- if ne (dig "metadata" "annotations" "helm.sh/resource-policy" "" .) "keep" }}
    {{- $old := printf "%s/%s" (lower .kind) $name }}
    {{- fail (printf "a change of state.enabled would stop every pod at once, and lose the counts. Set it to %t to keep the %s. Or run '%s annotate %s helm.sh/resource-policy=keep', upgrade, and delete %[4]s once the new pods are ready" (not $.Values.state.enabled) .kind $kubectl $old) }}
  {{- end }}
{{- end }}
{{- if eq (dig "spec" "podManagementPolicy" "" (lookup "apps/v1" $kind .Release.Namespace $name)) "Parallel" }}
  {{- fail (printf "Kubernetes cannot change the StatefulSet's podManagementPolicy. Run '%s delete statefulset/%s --cascade=orphan', which leaves its pods running, and upgrade again" $kubectl $name) }}
{{- end -}}

apiVersion: apps/v1
kind: {{ $kind }}
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "ringfence.labels" . | nindent 4 }}
spec:
  replicas: {{ int .Values.replicas }}
  # A new pod takes its keys before the next old one goes.
  minReadySeconds: 5
  selector:
    matchLabels: {{- include "ringfence.selector" . | nindent 6 }}
  {{- if .Values.state.enabled }}
  serviceName: {{ $name }}-gossip
  # With Parallel, a rollout would take a healthy pod down while another is not ready.
  podManagementPolicy: OrderedReady
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.state.storageClassName }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ quote .Values.state.size }}}
  {{- else }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  {{- end }}
  template:
    metadata:
      labels: {{- merge (include "ringfence.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        # The pods are replaced for the settings that need a restart. Policies reload in place.
        checksum/settings: {{ pick (include "ringfence.settings" . | fromYaml) "cluster" "tls" "shutdown_delay" "webhook" | toYaml | sha256sum | quote }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      # After the delay come 5 s for open requests, 10 s for the hand-off, 5 s for a webhook, and a margin.
      terminationGracePeriodSeconds: {{ add .Values.shutdownDelaySeconds (ternary 30 25 $webhook) }}
      {{- include "ringfence.pod" . | nindent 6 }}
      topologySpreadConstraints:
        {{- range list "topology.kubernetes.io/zone" "kubernetes.io/hostname" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          {{- if not $.Values.state.enabled }}
          matchLabelKeys: [pod-template-hash]
          {{- end }}
          labelSelector:
            matchLabels: {{- include "ringfence.selector" $ | nindent 14 }}
        {{- end }}
      containers:
        - name: ringfence
          image: {{ include "ringfence.image" . }}
          args:
            - serve
            - --config=/etc/ringfence/ringfence.yaml
            - --bind=0.0.0.0:7946
            - --join={{ $name }}-gossip.{{ .Release.Namespace }}.svc:7946
            - --http=0.0.0.0:8080
            - --grpc=0.0.0.0:8081
            - --admin=0.0.0.0:9090
            {{- if .Values.state.enabled }}
            - --state-dir=/state/ringfence
            {{- else }}
            - --state-dir=off
            {{- end }}
            {{- if not (or .Values.requireCheckToken .Values.tls.requireClientCertificate) }}
            - --insecure
            {{- end }}
          env:
            # The collector works harder near this, and so stays under the container's limit.
            - name: GOMEMLIMIT
              value: {{ div (mul 9 (include "ringfence.mebibytes" $resources.limits.memory)) 10 }}MiB
            - name: RINGFENCE_ADVERTISE
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            # Kubernetes 1.35 and later copy this label from the node. Before that it is empty.
            - name: RINGFENCE_ZONE
              valueFrom:
                fieldRef: {fieldPath: "metadata.labels['topology.kubernetes.io/zone']"}
            {{- $keys := list "secrets" "admin-token" "read-token" }}
            {{- if .Values.requireCheckToken }}{{ $keys = append $keys "check-token" }}{{ end }}
            {{- if $webhook }}{{ $keys = append $keys "webhook-secret" }}{{ end }}
            {{- range $keys }}
            - name: RINGFENCE_{{ upper . | replace "-" "_" }}
              valueFrom:
                secretKeyRef: {name: {{ include "ringfence.secretName" $ | quote }}, key: {{ . }}}
            {{- end }}
          ports:
            - {name: gossip, containerPort: 7946}
            - {name: gossip-udp, containerPort: 7946, protocol: UDP}
            - {name: peer, containerPort: 7947}
            - {name: {{ $ports._0 }}, containerPort: 8080}
            - {name: {{ $ports._1 }}, containerPort: 8081}
            - {name: {{ $ports._2 }}, containerPort: 9090}
          readinessProbe:
            httpGet: {path: /readyz, port: {{ $ports._2 }}, scheme: {{ $scheme }}}
            periodSeconds: 2
            timeoutSeconds: 2
          # A restart by the kubelet costs a hand-off at best, so it takes a minute of silence.
          livenessProbe:
            httpGet: {path: /healthz, port: {{ $ports._2 }}, scheme: {{ $scheme }}}
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{ toJson $resources }}
          securityContext: {{ include "ringfence.containerSecurity" . }}
          volumeMounts:
            - {name: config, mountPath: /etc/ringfence, readOnly: true}
            {{- if .Values.tls.secretName }}
            - {name: tls, mountPath: /etc/ringfence-tls, readOnly: true}
            {{- end }}
            {{- if .Values.state.enabled }}
            - {name: state, mountPath: /state}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ $name }}}
        {{- with .Values.tls.secretName }}
        - name: tls
          secret: {secretName: {{ quote . }}}
        {{- end }}
