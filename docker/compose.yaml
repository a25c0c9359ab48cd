# Two agents with a sidecar each. docs/guides/deploy.md shows how to try them.
name: agent-sidecar

x-confined: &confined
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

x-built-here: &built-here
  <<: *confined
  image: agent-sidecar:0.1.0
  pull_policy: never

x-backends: &backends
  SIDECAR_NATS_URL: nats://nats:4222
  SIDECAR_REDIS_URL: redis://redis:6379
  SIDECAR_DURABILITY: journal

x-sidecar: &sidecar
  <<: *built-here
  depends_on: [nats, redis]
  # For large proxied requests.
  tmpfs: [/tmp]
  # Readiness, unlike the image's own check, so that the agent starts once its subscription exists.
  healthcheck:
    test: [CMD, sidecar, health]
    interval: 5s
    timeout: 5s
    start_period: 60s
  # The drain's 25 s, and time to exit.
  stop_grace_period: 30s

x-agent: &agent
  <<: *built-here
  healthcheck:
    disable: true
  stop_grace_period: 30s

services:
  # No port is published, since neither backend has a password.
  nats:
    <<: *confined
    image: nats:2.15-alpine
    command: [nats-server, --config, /etc/nats/trial.conf]
    volumes: ["nats:/data", "./nats.conf:/etc/nats/trial.conf:ro"]

  redis:
    <<: *confined
    image: redis:7
    user: redis
    command: [redis-server, --dir, /data, --appendonly, "yes", --maxmemory-policy, noeviction]
    volumes: ["redis:/data"]

  counter-sidecar:
    <<: *sidecar
    # The other sidecar and both agents use this image too.
    build:
      context: ..
      dockerfile: docker/Dockerfile
    pull_policy: build
    environment:
      <<: *backends
      SIDECAR_AGENT: counter
      SIDECAR_SUBSCRIPTIONS__COUNTER__TYPES: note.written

  # An agent shares its sidecar's loopback. Since it depends on the sidecar, it starts later and stops sooner.
  counter:
    <<: *agent
    network_mode: service:counter-sidecar
    depends_on:
      counter-sidecar: {condition: service_healthy, restart: true}
    command:
      - work
      - counter
      - --emit=note.counted
      - --
      - python
      - -c
      - |
        import json, sys
        text = json.load(sys.stdin)["event"]["data"]["text"]
        print(json.dumps({"words": len(text.split())}))

  reporter-sidecar:
    <<: *sidecar
    environment:
      <<: *backends
      SIDECAR_AGENT: reporter
      SIDECAR_SUBSCRIPTIONS__REPORTER__TYPES: note.counted

  reporter:
    <<: *agent
    network_mode: service:reporter-sidecar
    depends_on:
      reporter-sidecar: {condition: service_healthy, restart: true}
    command:
      - work
      - reporter
      - --emit=note.reported
      - --
      - python
      - -c
      - |
        import json, sys
        words = json.load(sys.stdin)["event"]["data"]["words"]
        print(json.dumps({"report": f"The note has {words} words."}))

volumes:
  nats:
  redis:
