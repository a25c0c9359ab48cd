# docs/guides/deploy.md has examples, and values.schema.json checks these.

# You build this image from docker/Dockerfile, and push it where your nodes can pull it.
image:
  repository: agent-sidecar
  tag: ""  # the chart's appVersion
  digest: ""  # wins over the tag
  pullPolicy: IfNotPresent
  pullSecrets: []  # names

# For every sidecar. An agent's own `sidecar` is merged over it.
sidecar:
  # Or native, or plain. auto is native from Kubernetes 1.29, so give `helm template` your --kube-version.
  mode: auto
  # Any key of the configuration file, such as nats_url or subscriptions. Secrets go below instead.
  # A change rolls the pods. The chart itself sets drain_timeout and the ops and ingress listeners.
  settings: {}
  # Settings that name a file, from existing Secrets: redis_password_file: {name: redis, key: password}
  # Each is a file in the sidecar's container alone, and is read again when it changes.
  # For one in a table, with dots: regions.sin.nats_password_file: {name: sin, key: password}
  secrets: {}
  # More variables, each a text or {valueFrom: ...}
  env: {}
  # Of the pod's own volumes, such as a folder for `socket`, or a collector's CA.
  # The ingress and the public role get only their own.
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
  # Merged over what the restricted Pod Security level asks.
  securityContext:
    runAsUser: 65532
    runAsGroup: 65532

# A Deployment for each, with:
#   name                                  its SIDECAR_AGENT, and its Deployment's name after the release's
#   image, command, args, env, resources  as in a container; without a numeric non-root user in the image,
#                                         set container.securityContext.runAsUser
#   replicas                              leave it out for one, or for an autoscaler
#   ports, allowFrom                      named ports, which get a Service; who may reach them, by default this namespace
#   container, pod                        any other fields of its container and of its pod's spec
#   podLabels, podAnnotations, sidecar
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

# Receives providers' webhooks. Of the shared secrets it gets no Redis login and no provider's key, and agents get no
# webhook secret. For mtls, put its TLS files into its own sidecar.secrets, and expose the Service itself.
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

# Serves links to runs' output, and A2A. Its values are those of the ingress. It has both backends' logins, no API and no
# provider's key. It alone gets a2a_clients, whose tokens go into secrets, as a2a_clients.NAME.token_file.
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
  # public_proxies is then 1; raise it if a load balancer adds to X-Forwarded-For too. Streams send a comment
  # every 10 s, so the controller's read timeout must be longer.
  host: ""
  className: ""
  tlsSecret: ""
  annotations: {}

# One NATS and one Redis, with no replica, backup or TLS. Only pods with a sidecar may reach them.
# While this is on, the chart refuses every nats_* and redis_* setting.
trial:
  enabled: true
  # With the keys nats-token and redis-password. Without it they are generated, which needs `helm install`.
  existingSecret: ""
  storageClass: ""
  securityContext: {runAsUser: 999, runAsGroup: 999, fsGroup: 999}
  nats:
    image: nats:2.15-alpine
    # Nine tenths of it are for streams, whose default limits reserve 13.5 GiB with the journal.
    # Blobs, the archive and output share what is left, unless their limits are set: 307 MiB each.
    # 29Gi gives them their usual limits.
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

# Closes all ports of the chart's pods but those allowed here and by allowFrom.
networkPolicy:
  enabled: true
  # Who may reach the ops ports. Add the namespace of your Prometheus.
  monitoringFrom:
    - podSelector: {}
  # With any rule here, pods reach only DNS, the trial backends and these. Include your backends and providers.
  egress: []

# For each agent, the ingress and the public role.
podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

# For the Prometheus operator. It covers a parent chart's sidecars too.
podMonitor:
  enabled: false
  interval: 30s
  labels: {}
