# Prometheus alert rules. Every sidecar reports its namespace's gauges, so those are taken with max, and not summed.
groups:
  - name: agent-sidecar
    rules:
      - alert: SidecarNotReady
        expr: sidecar_ready == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "The sidecar {{ $labels.instance }} dispatches nothing."
          action: "Its /readyz says why. For a login or a right, run sidecar doctor; for a rebuild, wait. After data loss, restore it or run sidecar recover."

      - alert: SidecarGateFlapping
        expr: increase(sidecar_gate_closures_total[15m]) > 5
        labels: { severity: warning }
        annotations:
          summary: "The sidecar {{ $labels.instance }} keeps losing a backend."
          action: "Its log has each reason. Look for a server that restarts or takes over 2 s to answer, and at Redis's SLOWLOG."

      # The second line is for a new sidecar, which may count one before its first scrape.
      - alert: SidecarStoreRolledBack
        expr: >-
          sum by (fleet) (increase(sidecar_rollbacks_total[30m]) > 0
          or (sidecar_rollbacks_total > 0 unless sidecar_rollbacks_total offset 30m))
        labels: { severity: warning }
        annotations:
          summary: "The Redis of {{ $labels.fleet }} has lost writes that it had acknowledged."
          action: "Work may have been done twice. The sidecar.store.rolled_back event says from when. Submit again the runs, state and definitions of that time. The journal prevents this."

      - alert: SidecarRedisRebuilt
        expr: >-
          sum by (fleet) (increase(sidecar_rebuilds_total[30m]) > 0
          or (sidecar_rebuilds_total > 0 unless sidecar_rebuilds_total offset 30m))
        labels: { severity: info }
        annotations:
          summary: "The Redis of {{ $labels.fleet }} lost writes, and has been rebuilt from the journal."
          action: "Nothing that was answered is lost. Find out what happened to Redis."

      - alert: SidecarJournalNotInForce
        expr: max by (fleet) (sidecar_journal_pending) == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.fleet }} should have a journal, but rests on Redis alone."
          action: "sidecar durability says what it waits for."

      - alert: SidecarJournalSlow
        expr: >-
          sum by (fleet) (rate(sidecar_journal_wait_seconds_sum[10m]))
          > 0.1 * sum by (fleet) (rate(sidecar_journal_wait_seconds_count[10m]))
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Answers in {{ $labels.fleet }} wait over 100 ms for the journal."
          action: "Look at the disks and the network of the NATS servers. With sync_interval: always, each write waits for a sync."

      # One is due at least once a day.
      - alert: SidecarJournalSnapshotOld
        expr: max by (fleet) (sidecar_journal_snapshot_age_seconds) > 2 * 86400
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "The journal of {{ $labels.fleet }} has had no snapshot for two days."
          action: "Run sidecar doctor. A snapshot needs room, and a sidecar that lives to its end. Without one the journal fills, and a rebuild takes longer."

      - alert: SidecarBacklogOld
        expr: >-
          max by (fleet, subscription) (sidecar_backlog_age_seconds) > 900
          unless max by (fleet, subscription) (sidecar_paused) == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "An event of {{ $labels.subscription }} in {{ $labels.fleet }} has waited over 15 minutes."
          action: "sidecar status shows whether an agent takes from it, and what holds it back. An event with a far notbefore counts too."

      - alert: SidecarAgentsBehind
        expr: >-
          sum by (fleet, subscription) (rate(sidecar_dispatch_delay_seconds_sum[10m]))
          > 2 * sum by (fleet, subscription) (rate(sidecar_processing_seconds_sum[10m]))
          and sum by (fleet, subscription) (rate(sidecar_dispatch_delay_seconds_sum[10m]))
          > 10 * sum by (fleet, subscription) (rate(sidecar_dispatch_delay_seconds_count[10m]))
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Events of {{ $labels.subscription }} in {{ $labels.fleet }} wait over 10 s, and twice as long as their work takes."
          action: "Add replicas, or raise its max_in_flight or its budget."

      - alert: SidecarEdgeSilent
        expr: >-
          sum by (fleet, producer, subscription) (rate(sidecar_arrivals_total[15m])) == 0
          and sum by (fleet, producer, subscription) (rate(sidecar_arrivals_total[1h] offset 15m)) > 1 / 60
        for: 5m
        labels: { severity: info }
        annotations:
          summary: "{{ $labels.producer }} has stopped sending to {{ $labels.subscription }} in {{ $labels.fleet }}."
          action: "If it has not simply finished, see whether that agent is alive and has work. Follow the edges upstream to the first with a backlog."

      - alert: SidecarWatchdogBusy
        expr: >-
          sum by (fleet) (increase(sidecar_watchdog_fires_total[30m])) >= 5
          and sum by (fleet) (increase(sidecar_watchdog_fires_total[30m]))
          > 0.01 * (sum by (fleet) (increase(sidecar_dispatches_total[30m])) or 0 * max by (fleet) (sidecar_ready))
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The watchdog of {{ $labels.fleet }} fires for over 1% of deliveries."
          action: "GET /v1/signals says whether agents, runs or webhooks go silent. Have agents extend; for webhooks, check the provider's endpoint or raise the sla."

      - alert: SidecarDeadLetters
        expr: max by (fleet, subscription) (sidecar_dead_letters) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.subscription }} in {{ $labels.fleet }} has dead letters."
          action: "sidecar dead shows their errors. Mend the cause, then retry or drop them."

      - alert: SidecarRunStalled
        expr: max by (fleet) (sidecar_runs{state="stalled"}) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "A run in {{ $labels.fleet }} is stalled."
          action: "sidecar run list --stalled shows the task and the reason."

      - alert: SidecarBudgetStarved
        expr: max by (fleet, budget) (sidecar_budget_waiting) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Callers have queued for the budget {{ $labels.budget }} in {{ $labels.fleet }} for 15 minutes."
          action: "If 429s pause it, lower it to the real quota. Otherwise raise the quota and the budget, or give what matters a higher priority."

      - alert: SidecarCapReached
        expr: max by (fleet, kind) (sidecar_capped) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "A {{ $labels.kind }} in {{ $labels.fleet }} has reached its max_cost, and its work waits."
          action: "GET /v1/runs?capped=true and GET /v1/tenants name them. Raise the cap, or cancel the work."

      - alert: SidecarTenantNearCap
        expr: sum by (fleet) (increase(sidecar_caps_neared_total{kind="tenant"}[1h])) > 0
        labels: { severity: warning }
        annotations:
          summary: "A tenant in {{ $labels.fleet }} has spent 80% of its max_cost."
          action: "GET /v1/tenants has what each has spent. At the cap, its work waits for the next period."

      - alert: SidecarWebhooksRefused
        expr: sum by (fleet, provider) (rate(sidecar_webhooks_total{result!="stored"}[10m])) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Webhooks of {{ $labels.provider }} in {{ $labels.fleet }} are being refused."
          action: "The result label has the error code. For unauthorized, check the secret and the clock. Polls make up for too_large. Otherwise NATS is away or full."

      - alert: SidecarStoreWillFill
        expr: min by (fleet, store) (sidecar_store_full_in_seconds) < 14 * 86400
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "The store {{ $labels.store }} of {{ $labels.fleet }} will be full in {{ $value | humanizeDuration }}."
          action: "sidecar status has the day, and the settings that would prevent it."

      - alert: SidecarLogFilling
        expr: max by (fleet) (sidecar_log_bytes / sidecar_log_limit_bytes) > 0.8
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "The log of {{ $labels.fleet }} is over 80% full. At 90%, publishing is refused."
          action: "Work off or delete the oldest backlog, shorten the retention, or raise SIDECAR_LOG_MAX_BYTES and restart one sidecar."

      - alert: SidecarJournalFilling
        expr: >-
          max by (fleet) (sidecar_journal_snapshot_bytes / sidecar_journal_snapshot_limit_bytes) > 0.8
          or max by (fleet) (sidecar_journal_full) == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "The journal of {{ $labels.fleet }} is over 80% full. Once it is full, new data is refused."
          action: "Raise SIDECAR_JOURNAL_MAX_BYTES and restart one sidecar, or work off backlogs, drop dead letters and purge state."

      - alert: SidecarAuditFilling
        expr: max by (fleet) (sidecar_audit_bytes / sidecar_audit_limit_bytes) > 0.8
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "The audit trail of {{ $labels.fleet }} is over 80% full. Once it is full, publishing is refused."
          action: "Raise SIDECAR_AUDIT_MAX_BYTES, or export the trail and shorten SIDECAR_AUDIT_RETENTION. Then restart one sidecar."

      - alert: SidecarRegionDown
        expr: max by (fleet, peer) (sidecar_region_connected) == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The link from {{ $labels.fleet }} to the region {{ $labels.peer }} is down."
          action: "sidecar status and sidecar doctor say why. Messages are held meanwhile, and calls there get a 503."

      - alert: SidecarRegionFilling
        expr: max by (fleet, peer) (sidecar_region_held_bytes / sidecar_region_held_limit_bytes) > 0.8
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.fleet }} holds over 80% of what it may for the region {{ $labels.peer }}."
          action: "Mend the link, raise that region's max_bytes, or retire it. At the limit, writes that travel get a 507."

      - alert: SidecarRegionRefused
        expr: max by (fleet, peer) (delta(sidecar_region_refusals[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.fleet }} has refused messages of the region {{ $labels.peer }}, and they are skipped."
          action: "sidecar status has the last reason. Bring that region's allow here in line with what it sends."

      - alert: SidecarRegionClockOff
        expr: max by (fleet, peer) (abs(sidecar_region_clock_offset_seconds)) > 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "The clocks of {{ $labels.fleet }} and the region {{ $labels.peer }} differ by over a second."
          action: "Run NTP on every Redis host. Of two concurrent writes to a global key, the later clock wins."
