"""Every metric. Its full name has `sidecar_` before it, and a counter's has `_total` after."""

from typing import Literal, NamedTuple


class Metric(NamedTuple):
    kind: Literal["counter", "histogram", "gauge"]
    help: str
    labels: tuple[str, ...]
    # Shown from the start, so that the first increase is one that Prometheus sees.
    first_labels: tuple[str, ...] = ()


def _counter(help: str, *labels: str, first: str = "") -> Metric:
    return Metric("counter", help, labels, tuple(first.split()))


def _histogram(help: str, *labels: str) -> Metric:
    return Metric("histogram", help, labels)


def _gauge(help: str, *labels: str) -> Metric:
    return Metric("gauge", help, labels)


METRICS = {
    "inter_arrival_seconds": _histogram("Time between events on one edge.", "producer", "subscription"),
    "dispatch_delay_seconds": _histogram("Time from being ready to the first dispatch.", "subscription"),
    "processing_seconds": _histogram("Time from dispatch to the ack or nack.", "subscription"),
    "watchdog_fires": _counter(
        "Times that silence had to be looked into.", "cause", first="silent_delivery stalled_run lost_webhook"
    ),
    "events_published": _counter("Events published through this sidecar, without duplicates."),
    "arrivals": _counter("Events queued.", "producer", "subscription"),
    "dispatches": _counter("Deliveries handed out.", "subscription"),
    "deliveries_ended": _counter(
        "Deliveries that were acked, nacked, expired, released, cancelled, suspended or dead.",
        "subscription",
        "outcome",
    ),
    "dead_letters_made": _counter("Events that were given up.", "subscription"),
    "duplicates_suppressed": _counter(
        "Repeats of an event, ack, webhook, once or call that changed nothing.",
        "kind",
        first="event ack call once webhook",
    ),
    "calls_forbidden": _counter("Calls that the policy refused.", "right"),
    "gate_closures": _counter("Times that dispatch closed because a backend was away or in doubt."),
    "runs_archived": _counter("Runs that left Redis for the archive."),
    "schedule_slots": _counter("Slots of schedules, by what became of them.", "outcome"),
    "rebuilds": _counter("Times that Redis was rebuilt from the journal. The sidecar that announces one counts it."),
    "journal_wait_seconds": _histogram("Time that a batch's answers were held until NATS had its writes."),
    "rollbacks": _counter("Times that Redis was found to have lost writes. The sidecar that announces one counts it."),
    "script_failures": _counter("Errors in the sidecar's Lua, each of which is in its log.", "script"),
    "lease_wait_seconds": _histogram("Time until a lease was granted or refused.", "outcome"),
    "budget_wait_seconds": _histogram("Time until a take was granted or refused.", "budget", "outcome"),
    "budget_used": _counter("What was taken from a budget.", "budget", "dimension"),
    "budget_refunded": _counter("What was given back to a budget.", "budget", "dimension"),
    "runs_ended": _counter("Runs that ended.", "state", first="done failed cancelled"),
    "steps_ended": _counter("Steps that ended.", "kind", "state"),
    "steps_replayed": _counter("Calls of a step that were answered from its record."),
    "completions": _counter("Providers' jobs that ended, by how the news came.", "via", first="push poll"),
    "jobs_ended": _counter("Providers' jobs that ended.", "provider", "via"),
    "polls": _counter("Polls of providers' jobs.", "provider", "result"),
    "webhooks": _counter("Webhooks at the ingress.", "provider", "result"),
    "proxy_call_seconds": _histogram(
        "Time that proxied calls took, by the class of their status.", "provider", "status"
    ),
    "proxy_tokens": _counter("Tokens that providers reported through the proxy.", "provider", "direction"),
    "proxy_replays": _counter("Proxied calls that were answered from a recording.", "provider"),
    "proxy_recordings": _counter("Replies under a delivery: recorded, or else why not.", "provider", "result"),
    "cost_usd": _counter(
        "What calls and tools have cost, without the estimates for sidecars that had gone.", "provider"
    ),
    "saved_usd": _counter("What replayed calls had cost the first time.", "provider"),
    "estimated_usd": _counter("Reservations that were charged as estimated, as their sidecar had gone.", "provider"),
    "unpriced_calls": _counter("Calls whose price is not known.", "provider"),
    "caps_neared": _counter("Times that spending passed 80% of a cap.", "kind", first="run tenant"),
    "caps_reached": _counter("Times that a run or a tenant was capped.", "kind", first="run tenant"),
    "cap_refusals": _counter("Calls that did not fit under a cap.", "kind", first="run tenant"),
    "state_reads": _counter("Reads of state that may be stale, by whether the cache had it.", "result"),
    "state_divergences": _counter("Times that a mirror of state was found behind, and repaired."),
    "region_call_seconds": _histogram("Time that calls of another region took, waits included.", "peer", "outcome"),
    "ready": _gauge("1 while /readyz passes."),
    "build_info": _gauge("Always 1.", "version"),
    # These are the namespace's, and the same at each of its sidecars.
    "backlog": _gauge("Events that are not settled, claimed, parked, suspended or capped.", "subscription"),
    "backlog_age_seconds": _gauge("How long the oldest of them has waited.", "subscription"),
    "in_flight": _gauge("Claimed deliveries.", "subscription"),
    "parked": _gauge("Events that wait for a provider's job.", "subscription"),
    "suspended": _gauge("Events whose work waits for a step.", "subscription"),
    "capped_events": _gauge("Events that wait because their run or tenant is capped.", "subscription"),
    "dead_letters": _gauge("Dead letters that are kept.", "subscription"),
    "paused": _gauge("1 while an operator has paused it.", "subscription"),
    "budget_remaining": _gauge("What a budget has left.", "budget", "dimension"),
    "budget_burst": _gauge("What a budget has when it is full.", "budget", "dimension"),
    "budget_waiting": _gauge("Callers in a budget's line.", "budget"),
    "runs": _gauge("Runs that are running, and those of them that are stalled.", "state"),
    "capped": _gauge("Runs and tenants that have reached their cap.", "kind"),
    "jobs_open": _gauge("Providers' jobs that have not ended."),
    "log_bytes": _gauge("The size of the event log."),
    "log_limit_bytes": _gauge("Its size limit."),
    "audit_bytes": _gauge("The size of the audit trail."),
    "audit_limit_bytes": _gauge("Its size limit."),
    "blobs_bytes": _gauge("The size of the blobs: large step results, recorded calls and events that wait."),
    "blobs_limit_bytes": _gauge("Their size limit."),
    "archive_bytes": _gauge("The size of the archive of ended runs."),
    "archive_limit_bytes": _gauge("Its size limit."),
    "journal_in_force": _gauge("1 while Redis could be rebuilt from the journal."),
    "journal_pending": _gauge("1 while a journal that was asked for is not in force."),
    "journal_full": _gauge("1 while the journal refuses new data."),
    "journal_bytes": _gauge("The size of the journal's stream."),
    "journal_limit_bytes": _gauge("Its size limit."),
    "journal_tail_bytes": _gauge("Writes that Redis has and NATS has not yet."),
    "journal_snapshot_bytes": _gauge("The size of the journal's last snapshot."),
    "journal_snapshot_limit_bytes": _gauge("The size of a snapshot above which the journal is full."),
    "journal_snapshot_age_seconds": _gauge("Time since that snapshot was taken."),
    "region_connected": _gauge("1 while another region takes what this one sends.", "peer"),
    "region_pending": _gauge("Messages that it has not confirmed.", "peer"),
    "region_lag_seconds": _gauge("How long the oldest of them has waited.", "peer"),
    "region_held_bytes": _gauge("What they take.", "peer"),
    "region_held_limit_bytes": _gauge("From this much on, writes that would travel there are refused.", "peer"),
    "region_refusals": _gauge("How many of its messages this region has refused so far.", "peer"),
    "region_clock_offset_seconds": _gauge("By how much its Redis's clock is ahead of this region's.", "peer"),
    "store_full_in_seconds": _gauge("Time until a store refuses new data; +Inf if it is not expected to.", "store"),
}
