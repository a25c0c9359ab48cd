"""A handler of ten durable steps, beside Restate's and DBOS's.

Each handler takes 10 steps in turn, with results of 256 bytes, and waits for each to be stored. The sidecar's agent
posts them with aiohttp, over HTTP or the socket. Restate's awaits `ctx.run_typed` with a coroutine, on one HTTP/2
stream for each invocation: over HTTP/1.1 every step would suspend and replay the handler. DBOS's is a workflow that an
HTTP handler starts in its own process, with the event's number as its id: its queues would add their polling. All run
at most `--callers` handlers at once, Restate 32.

Latency runs from just before the publish until the tenth step has returned. A throughput slice is 200 events for each
second of `--slice`. Its clock waits for the sidecar's acks, but not for the completions of Restate and DBOS.

A step is answered once it is:

- `sidecar`: in Redis, which syncs each second. It outlasts a kill of any process, and a power cut loses about a second.
- `sidecar-journal`: also in the journal, on one NATS server, so it outlasts the loss of Redis and its disk too.
- `sidecar-fsync`: synced by Redis. It outlasts a power cut, but its event in the log may not. This is the nearest to
  the peers in what it promises for a step.
- `restate`, `dbos`: synced in Restate's log, or committed by a Postgres on default settings. It outlasts a power cut.
"""

from collections.abc import Callable, Mapping
from functools import partial

from benchmarks.lab import Lab
from benchmarks.options import Options
from benchmarks.results import Bound, Result, Target
from benchmarks.rounds import Slices, interleave, summarise
from benchmarks.route import Route, Slice
from benchmarks.scenarios.handoffs import P50, P99, open_routes, over
from benchmarks.workload import Load

STEPS = 10
# Sending is so much quicker than handling that a slice is a number of events: this many for each of its seconds.
EVENTS_A_SECOND = 200

RATE = "handlers/s"
PEERS = ("restate", "dbos")


def latency(lab: Lab, options: Options) -> Result | None:
    slices = _take_turns(lab, options, Load(steps=STEPS), partial(Route.pace, settle=options.settle_ms / 1000))
    return _judge(f"A handler of {STEPS} steps, one at a time", slices, {"p50": P50, "p99": P99}, "p50", "at most")


def throughput(lab: Lab, options: Options) -> Result | None:
    load = Load(options.callers, steps=STEPS)
    slices = _take_turns(
        lab, options, load, lambda it, seconds: it.flood(seconds, load, round(seconds * EVENTS_A_SECOND))
    )
    title = f"A handler of {STEPS} steps, {options.callers} at a time"
    return _judge(title, slices, {"rate": RATE}, "rate", "at least")


def _take_turns(lab: Lab, options: Options, load: Load, run: Callable[[Route, float], Slice]) -> Slices:
    lab.durability = "redis"
    with open_routes(lab, options, load) as routes:
        entrants = {name: partial(run, route) for name, route in routes.items()}
        return interleave(entrants, options.rounds, options.slice_seconds)


def _judge(title: str, slices: Slices, metrics: Mapping[str, str], key: str, bound: Bound) -> Result | None:
    if not slices:
        return None
    result = summarise(title, slices, metrics)
    what = "throughput" if key == "rate" else key
    for peer in PEERS:
        figures = over(slices, peer, key, f"{what} over {peer}")
        result.figures += figures
        if peer == "restate":
            result.targets += [Target(f"{it.subject}: {it.metric}", it.median, bound, 1) for it in figures]
    return result
