{{- $name := include "ringfence.name" . }}
{{- $scheme := ternary "HTTP" "HTTPS" (empty .Values.tls.secretName) -}}
apiVersion: apps/v1
kind: {{ ternary "StatefulSet" "Deployment" .Values.state.enabled }}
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
  # After a full stop each disk has part of the counts, so no pod may wait for another.
  podManagementPolicy: Parallel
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
        checksum/settings: {{ pick (include "ringfence.config" . | fromYaml) "cluster" "tls" "shutdown_delay" | toYaml | sha256sum | quote }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      # After the delay come 5 s for open requests, 10 s for the hand-over, and a margin.
      terminationGracePeriodSeconds: {{ add .Values.shutdownDelaySeconds 25 }}
      automountServiceAccountToken: false
      # A Service with this chart's name would add variables that look like the daemon's own.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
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
      {{- range $field, $value := pick .Values "imagePullSecrets" "nodeSelector" "tolerations" "priorityClassName" }}
      {{- if $value }}
      {{ $field }}: {{ toJson $value }}
      {{- end }}
      {{- end }}
      containers:
        - name: ringfence
          image: {{ required "set image to one that you built with deploy/image, as no image is published" .Values.image | quote }}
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
            {{- end }}
          env:
            - name: RINGFENCE_ADVERTISE
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            # Kubernetes 1.35 and later copy this label from the node. Before that it is empty.
            - name: RINGFENCE_ZONE
              valueFrom:
                fieldRef: {fieldPath: "metadata.labels['topology.kubernetes.io/zone']"}
            {{- $keys := list "secrets" "admin-token" "read-token" }}
            {{- if .Values.requireCheckToken }}{{ $keys = append $keys "check-token" }}{{ end }}
            {{- range $keys }}
            - name: RINGFENCE_{{ upper . | replace "-" "_" }}
              valueFrom:
                secretKeyRef: {name: {{ include "ringfence.secretName" $ | quote }}, key: {{ . }}}
            {{- end }}
          ports:
            - {name: gossip, containerPort: 7946}
            - {name: gossip-udp, containerPort: 7946, protocol: UDP}
            - {name: peer, containerPort: 7947}
            - {name: http, containerPort: 8080}
            - {name: grpc, containerPort: 8081}
            - {name: admin, containerPort: 9090}
          readinessProbe:
            httpGet: {path: /readyz, port: admin, scheme: {{ $scheme }}}
            periodSeconds: 2
            timeoutSeconds: 2
          # A restart by the kubelet costs a hand-over at best, so it takes a minute of silence.
          livenessProbe:
            httpGet: {path: /healthz, port: admin, scheme: {{ $scheme }}}
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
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
