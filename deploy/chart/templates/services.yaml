apiVersion: v1
kind: Service
metadata:
  name: {{ include "ringfence.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "ringfence.labels" . | nindent 4 }}
spec:
  selector: {{- include "ringfence.selector" . | nindent 4 }}
  ports:
    {{- $ports := include "ringfence.ports" . | split " " }}
    - {name: {{ $ports._0 }}, port: 8080}
    - {name: {{ $ports._1 }}, port: 8081}
    - {name: {{ $ports._2 }}, port: 9090}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "ringfence.name" . }}-gossip
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "ringfence.labels" . | nindent 4 }}
spec:
  clusterIP: None
  # Pods must find each other before they are ready.
  publishNotReadyAddresses: true
  selector: {{- include "ringfence.selector" . | nindent 4 }}
  ports:
    - {name: gossip, port: 7946}
    - {name: gossip-udp, port: 7946, protocol: UDP}
    - {name: peer, port: 7947}
