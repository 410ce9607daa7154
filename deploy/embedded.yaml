# A service that embeds a node, as the README's example does. Put your image in, and make the secret:
#
#   kubectl -n prod create secret generic ringfence --from-literal=secret="$(openssl rand -base64 32)"
apiVersion: v1
kind: Service
metadata: {name: api-gossip, namespace: prod}
spec:
  clusterIP: None
  publishNotReadyAddresses: true # pods must find each other before they are ready
  selector: {app: api}
  ports:
    - {name: gossip, port: 7946}
    - {name: gossip-udp, port: 7946, protocol: UDP}
    - {name: peer, port: 7947}
---
apiVersion: v1
kind: Service
metadata: {name: api, namespace: prod}
spec:
  selector: {app: api}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: api, namespace: prod}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app: api}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: api, namespace: prod}
spec:
  replicas: 3
  minReadySeconds: 5 # a new pod takes its keys before the next old one goes
  strategy:
    rollingUpdate: {maxUnavailable: 0} # Recreate would stop every member, and forget all
  selector:
    matchLabels: {app: api}
  template:
    metadata:
      labels: {app: api}
    spec:
      terminationGracePeriodSeconds: 35 # 5 s of preStop, 10 s of draining, 10 s for Close, and a margin
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels: {app: api}
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels: {app: api}
      containers:
        - name: api
          image: your-image
          env:
            - name: NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            - name: RINGFENCE_CLUSTER # for Config.Cluster, as another service's pod may get an address that one of these had
              value: $(NAMESPACE)/api
            - name: RINGFENCE_SECRETS
              valueFrom:
                secretKeyRef: {name: ringfence, key: secret}
            - name: RINGFENCE_ZONE # for Config.Zone; empty before Kubernetes 1.35
              valueFrom:
                fieldRef: {fieldPath: "metadata.labels['topology.kubernetes.io/zone']"}
          ports:
            - {name: http, containerPort: 8080}
            - {name: gossip, containerPort: 7946}
            - {name: gossip-udp, containerPort: 7946, protocol: UDP}
            - {name: peer, containerPort: 7947}
          readinessProbe: # the port opens once node.Start has returned, and a bare connection spends no quota
            tcpSocket: {port: http}
            periodSeconds: 2
          lifecycle:
            preStop: # serves on while the pod is taken out of the Service
              sleep: {seconds: 5}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
