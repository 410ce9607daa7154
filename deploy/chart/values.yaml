# No image is published: build one with deploy/image, push it, and name it here with its tag.
image: ""
imagePullSecrets: []

replicas: 3

# The daemon's config file. With no policies, the policy "default" allows 100/min.
# The chart sets the addresses, secrets, tls, zone, state_dir and shutdown_delay.
# It names the cluster NAMESPACE/NAME, unless cluster.name is here.
# policies and envoy may each be text, as in "policies: |", which is kept as it is written.
config: {}

# A volume for each pod, so that counts outlive a stop of every pod. Without it the
# StatefulSet is a Deployment, and the counts are in memory only.
state:
  enabled: true
  size: 5Gi
  storageClassName: ""

# A Secret of your own, with the keys secrets, admin-token, read-token and check-token.
# With config.webhook.url it also needs webhook-secret.
# Without it the chart makes one, and keeps it through upgrades. "helm template" and the
# tools built on it cannot see that one, and would replace it each time: they need this.
existingSecret: ""

# Whether checks need the check token. Without it, any pod can spend any key's quota.
requireCheckToken: true

tls:
  # A Secret of type kubernetes.io/tls, for the http, grpc and admin listeners.
  secretName: ""
  # Whether http and grpc want a client certificate signed by the Secret's ca.crt.
  # The admin listener never does, as the kubelet's probes have none.
  requireClientCertificate: false

# How long a pod serves on after SIGTERM, while it is taken out of the Service.
shutdownDelaySeconds: 5

# There is no CPU limit, as a throttled member answers late and is suspected.
# Unless it is set here, the memory limit is 512Mi and 3Ki for each of config.cluster.max_keys, two of which are for ids.
resources:
  requests: {cpu: 250m, memory: 512Mi}

podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
priorityClassName: ""
