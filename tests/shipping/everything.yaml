# Values that turn on every part of the chart.
image: {pullSecrets: [pull]}
sidecar:
  lingerSeconds: 1
  settings:
    namespace: shop
    log_max_bytes: 4294967296
    budgets:
      farm: {limits: {requests: {rate: 500, per: 1m}}}
    providers:
      farm: {kind: generic, auth: bearer, poll_share: 0.1}
  secrets:
    providers.farm.api_key_file: {name: farm, key: key}
    providers.farm.webhook_secret_file: {name: farm, key: webhook}
  env: {SIDECAR_TICK: 1s}
agents:
  - name: echo
    args: [work, echo, --emit=pong, --, cat]
    sidecar:
      settings:
        subscriptions:
          echo: {types: [ping], max_attempts: 3}
  - name: writer
    image: writer:1
    replicas: 2
    ports: [{name: http, containerPort: 8080}]
    env: [{name: MODEL, value: small}]
    podLabels: {tier: back}
    pod: {terminationGracePeriodSeconds: 60}
    sidecar:
      mode: plain
      readiness: true
      settings:
        subscriptions:
          writer: {types: [draft.wanted]}
      secrets:
        api_token_file: {name: writer, key: token}
ingress: {enabled: true, host: hooks.example, className: public, tlsSecret: hooks}
public:
  enabled: true
  host: agents.example
  tlsSecret: agents
  sidecar:
    settings: {public_origins: ["https://app.example"]}
networkPolicy:
  egress: [{ports: [{port: 443}]}]
podMonitor: {enabled: true, labels: {release: monitoring}}
