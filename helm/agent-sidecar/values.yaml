# docs/guides/deploy.md explains these, and values.schema.json checks them.

# You build this image from docker/Dockerfile, and push it where your nodes can pull it.
image:
  repository: agent-sidecar
  tag: ""  # the chart's appVersion
  digest: ""  # wins over the tag
  pullPolicy: IfNotPresent
  pullSecrets: []  # names

# For every sidecar. An agent's own `sidecar` is merged over it.
sidecar:
  mode: auto  # native from Kubernetes 1.29, and plain before
  # Any key of the configuration file, such as nats_url or subscriptions. Secrets go below instead.
  settings: {}
  # Settings that name a file, from existing Secrets: redis_password_file: {name: redis, key: password}
  # For one in a table, with dots: regions.sin.nats_password_file: {name: sin, key: password}
  secrets: {}
  # More variables, each a text or {valueFrom: ...}
  env: {}
  # Of the pod's own volumes, such as a folder for `socket`, or a collector's CA.
  volumeMounts: []
  # How long the agent's start waits for a ready sidecar. After that it starts anyway.
  startWaitSeconds: 30
  # How long the sidecar serves an agent that holds no delivery (plain), or waits for late acks (native), at a stop.
  lingerSeconds: 5
  # Whether a backend outage takes the pod out of its Services.
  readiness: false
  bindHost: 0.0.0.0  # for the ops, webhook and public ports; "[::]" where pods have IPv6 addresses
  opsPort: 7401
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 512Mi}
  securityContext:
    runAsUser: 65532
    runAsGroup: 65532

agents:
  # Answers each `ping` with a `pong`. Without an image of its own, an agent runs the sidecar's.
  - name: echo
    args: [work, echo, --emit=pong, --, cat]
    sidecar:
      settings:
        # It belongs to the namespace, so one sidecar with it is enough. With agents of your own, set it above.
        durability: journal
        subscriptions:
          echo: {types: [ping]}
    resources:
      requests: {cpu: 10m, memory: 64Mi}

# Receives providers' webhooks.
ingress:
  enabled: false
  replicas: 2
  sidecar:
    resources:
      requests: {cpu: 50m, memory: 96Mi}
      limits: {memory: 256Mi}
  pod: {}
  # allowFrom: NetworkPolicy peers; anyone, if it is not set
  service:
    type: ClusterIP
    port: 80
    annotations: {}
  # With a host, there is an Ingress for /hooks.
  host: ""
  className: ""
  tlsSecret: ""
  annotations: {}

# Serves links to runs' output, and A2A. Its values are those of the ingress.
public:
  enabled: false
  replicas: 2
  # Such as settings: {public_origins: [https://app.example]}
  sidecar: {}
  pod: {}
  service:
    type: ClusterIP
    port: 80
    annotations: {}
  # With a host, there is an Ingress for /links and /a2a, and the sidecars get their public_url.
  host: ""
  className: ""
  tlsSecret: ""
  annotations: {}

# One NATS and one Redis, with no replica, backup or TLS.
trial:
  enabled: true
  # With the keys nats-token and redis-password. Without it they are generated, which needs `helm install`.
  existingSecret: ""
  storageClass: ""
  securityContext: {runAsUser: 999, runAsGroup: 999, fsGroup: 999}
  nats:
    image: nats:2.11-alpine
    # Nine tenths of it are for streams, whose default limits reserve 13.5 GiB with the journal.
    # Blobs and the archive share what is left, unless their limits are set.
    storage: 16Gi
    resources:
      requests: {cpu: 50m, memory: 128Mi}
      limits: {memory: 1Gi}
  redis:
    image: redis:7
    storage: 2Gi
    # Under half of the memory limit, since rewriting the AOF forks.
    maxmemory: 224mb
    resources:
      requests: {cpu: 50m, memory: 64Mi}
      limits: {memory: 512Mi}

networkPolicy:
  enabled: true
  # Who may reach the ops ports. Add the namespace of your Prometheus.
  monitoringFrom:
    - podSelector: {}
  # With any rule here, pods reach only DNS, the trial backends and these.
  egress: []

podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

podMonitor:
  enabled: false
  interval: 30s
  labels: {}
