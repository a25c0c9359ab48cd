"""How fast events pass from producer to consumer: one at a time, concurrently, and in batches.

Each contender has a producer and a consumer in separate processes. An event's data is 1 KiB of JSON, and the handler
only notes the event's number and the time.

- `latency`: from just before the publish until the handler has the event, on `CLOCK_MONOTONIC`. The next event is sent
  at least `--settle-ms` after both the publish has returned and the handler has run. Percentiles are taken within a
  slice, so a longer `--slice` gives a steadier p99.
- `throughput`: `--callers` callers on each side. The producer sends as fast as it can for a slice. The clock stops when
  the consumer has every event and the store reports none waiting or unacked, which is polled every 5 ms. Celery's
  consumer is its pool, and its producer runs with 1 thread and with `--callers`. The better peer is the one with the
  best median among Restate and all four of Celery's set-ups.
- `batch`: the same with `--batch-callers` callers, who publish, take and ack up to 100 at a time. JetStream pipelines
  100 publishes. Celery and Restate are left out.

The contenders:

- `sidecar`: two `sidecar serve` processes on default settings, one for each agent. The agents use aiohttp on uvloop
  over keep-alive TCP, and the consumer acks with `?next=`. With `-socket`, each agent has one WebSocket of the same
  library, and sends the calls of a loop turn as one frame. With `-journal`, the durability is `journal`. With `-fsync`,
  Redis syncs each write, but the log is still synced as bare JetStream's is.
- `celery-solo`, `celery-prefork`: the sidecar's Redis as broker, `acks_late`, results ignored, and
  `-c 4 --prefetch-multiplier 16 --without-gossip --without-mingle --without-heartbeat`.
- `restate`: one server with one partition, which pushes to a Python service on Hypercorn. Each send has an idempotency
  key. It runs at most 32 invocations at once over HTTP/1.1, which costs it less CPU than its defaults.
- `jetstream`, the floor: nats-py on uvloop, on the sidecar's NATS. It publishes with `Nats-Msg-Id`, pulls from a
  durable consumer and acks each message.

All redeliver what is not acked. All but Celery drop a repeated publish for 24 hours, and keep the event after its ack
(Restate for 24 hours). Only the sidecar writes an audit record. The clock waits for the acks of the sidecar and of
Celery to be stored, but not for those of Restate and JetStream.

CPU is the user and system time of each process and its children, over all measured slices and the 0.2 s after each. The
kernel counts it in ticks, usually of 10 ms, so short runs of `latency` give coarse values. The producer's share
includes its polling for completion. With few cores, throughput follows the total CPU for a handoff.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial

from benchmarks.contenders import CONTENDERS
from benchmarks.lab import Lab
from benchmarks.options import Options
from benchmarks.results import Bound, Figure, Result, Target
from benchmarks.rounds import Slices, interleave, ratios, summarise
from benchmarks.route import Route
from benchmarks.workload import BATCH, Load

P50, P99, RATE = "p50, ms", "p99, ms", "handoffs/s"
CEILING = "one namespace's ceiling, handoffs/s"
DEFAULT_POOL, BETTER_PEER = "celery-prefork", "the better peer"

LEAST_THROUGHPUT = {"sidecar": 1.4, "sidecar-socket": 2.5, "sidecar-journal": 1.2, "sidecar-socket-journal": 2.1}
MOST_LATENCY = {"p50": {"sidecar": 1.1, "sidecar-socket": 0.9}, "p99": {"sidecar": 1.3, "sidecar-socket": 1.1}}
LEAST_BATCHES = {"sidecar": 0.25}


def latency(lab: Lab, options: Options) -> Result | None:
    with open_routes(lab, options, Load()) as routes:
        entrants = {name: partial(route.pace, settle=options.settle_ms / 1000) for name, route in routes.items()}
        if not (slices := interleave(entrants, options.rounds, options.slice_seconds)):
            return None
    result = summarise("One at a time", slices, {"p50": P50, "p99": P99})
    for key, limits in MOST_LATENCY.items():
        figures = over(slices, DEFAULT_POOL, key, f"{key} over {DEFAULT_POOL}")
        result.figures += figures + over(slices, "restate", key, f"{key} over restate")
        result.targets += _targets(lab, figures, "at most", limits)
    return result


def throughput(lab: Lab, options: Options) -> Result | None:
    if not (slices := _flood(lab, options, Load(options.callers))):
        return None
    result = summarise(f"{options.callers} callers on each side", slices, {"rate": RATE})
    if peer := better_peer({name: figure.median for name, figure in result.of(RATE).items()}):
        figures = over(slices, peer, "rate", f"throughput over {BETTER_PEER}")
        result.figures += figures
        result.targets += _targets(lab, figures, "at least", LEAST_THROUGHPUT)
    result.figures += over(slices, "restate", "rate", "throughput over restate") + _ceilings(result)
    return result


def batches(lab: Lab, options: Options) -> Result | None:
    if not (slices := _flood(lab, options, Load(options.batch_callers, BATCH))):
        return None
    result = summarise(f"Batches of {BATCH}, {options.batch_callers} callers on each side", slices, {"rate": RATE})
    figures = over(slices, "jetstream", "rate", "batches over jetstream")
    result.figures += figures + _ceilings(result)
    result.targets += _targets(lab, figures, "at least", LEAST_BATCHES)
    return result


def better_peer(rates: Mapping[str, float]) -> str | None:
    """None unless both Celery and Restate ran, since the absent one might be the better."""
    celeries = [name for name in rates if name.startswith("celery")]
    return max([*celeries, "restate"], key=rates.__getitem__) if celeries and "restate" in rates else None


def over(slices: Slices, peer: str, key: str, metric: str) -> list[Figure]:
    """Each of the sidecar's set-ups over the peer, if that ran."""
    ours = [name for name in slices if name.startswith("sidecar") and peer in slices]
    return [Figure(metric, name, ratios(slices[name], slices[peer], key)) for name in ours]


def _targets(lab: Lab, figures: list[Figure], bound: Bound, limits: Mapping[str, float]) -> list[Target]:
    """A target is for one durability, so under `--durability journal` only the journal's own count."""
    return [
        Target(f"{it.subject}: {it.metric}", it.median, bound, limits[it.subject])
        for it in figures
        if it.subject in limits and (lab.durability == "redis" or it.subject.endswith("journal"))
    ]


def _ceilings(result: Result) -> list[Figure]:
    """A namespace has one Redis thread and one log, so more sidecars cannot take it past the lower of these."""
    return [
        Figure(f"{CEILING}, on a core of {server}", name, [1e6 / cpu_us[server]])
        for server in ("Redis", "NATS")
        for name, cpu_us in result.cpu_us_per_handoff.items()
        if name.startswith("sidecar") and cpu_us[server]
    ]


def _flood(lab: Lab, options: Options, load: Load) -> Slices:
    with open_routes(lab, options, load) as routes:
        entrants = {}
        for name, route in routes.items():
            choices = CONTENDERS[name].producer_callers(load)
            for callers in choices:
                label = f"{name} ({callers} sending)" if len(choices) > 1 else name
                entrants[label] = partial(route.flood, load=Load(callers, load.batch))
        return interleave(entrants, options.rounds, options.slice_seconds)


@contextmanager
def open_routes(lab: Lab, options: Options, load: Load) -> Iterator[dict[str, Route]]:
    chosen = [CONTENDERS[name] for name in options.contenders]
    able = [it for it in chosen if (it.steps if load.steps else it.plain) and (load.batch == 1 or it.batches)]
    routes = {it.name: it.start(lab, load) for it in able}
    for route in routes.values():
        route.wait_until_open()
    yield routes
    for route in routes.values():
        route.check_no_stragglers()
