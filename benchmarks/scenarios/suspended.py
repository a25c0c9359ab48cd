"""What much suspended work costs, beside a namespace with none; and how late it wakes.

Two namespaces have servers of their own and two sidecars each, with a tick of 0.25 s. One never uses steps. In the
other, 100,000 events each sleep for 30 days, and 100,000 each wait for an event of their own subject, with a timeout.

- Redis bytes: The growth of `used_memory` without buffers, over the count. For 15 minutes Redis also keeps the answer
  to the call that suspended. The benchmark then deletes those keys in place of waiting, and the target is judged after
  that.
- Idle requests: Redis scripts and messages to NATS in the same 30 ticks. "None" allows 10% for ticks at the window's
  edges.
- Slowdown: The loads of `throughput` and `latency`, in turns of a third of `--slice`. Each event is looked up among the
  waits.
- A wake by a sleep: 200 more pieces sleep until times 20 ms apart. Lateness runs from that time until a worker at the
  other sidecar has the delivery. An early wake fails the run.
- A wake by an event: 200 of the waits get their event, one at a time. Lateness runs from just before the publish.
"""

import asyncio
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from benchmarks.agents.over_http import Client
from benchmarks.backends import REDIS, REDIS_CPU, TO_NATS, Backends
from benchmarks.contenders.sidecar import Sidecar
from benchmarks.driver import MOST_AT_ONCE, Driver, call_all, take
from benchmarks.errors import BenchmarkError
from benchmarks.lab import Lab
from benchmarks.options import Options
from benchmarks.results import Figure, Result, Target
from benchmarks.rounds import SHORT_SLICE, figures, interleave, ratios
from benchmarks.route import Route, Slice
from benchmarks.scenarios.handoffs import P50, RATE
from benchmarks.scenarios.journal_cost import MOST_IDLE, SHORT_TICK_SECONDS, START_UP_TICKS
from benchmarks.stats import percentile
from benchmarks.workload import Load

PIECES, WAKES = 100_000, 200
MOST_BYTES, MOST_SLOWDOWN_PERCENT, MOST_LATE_MS = 1500, 10, 100
IDLE_TICKS, TURNS_A_ROUND = 30, 2

_CALLERS = 64
# The first sleep is long enough for its timer to be set anew on the way, as that of any long one is.
_FIRST_WAKE_SECONDS, _BETWEEN_WAKES_SECONDS = 3.0, 0.02
_NONE, _MANY = "none suspended", "many suspended"

Step = Callable[[str], object]  # the body, for an event's subject


def _sleep(_: str) -> object:
    return {"sleep": "30d"}


def _wait_for_payment(subject: str) -> object:
    return {"event": {"type": "order.paid", "subject": subject}, "timeout": "30d"}


def run(lab: Lab, options: Options) -> Result | None:
    if "sidecar" not in options.contenders:
        return None
    pieces, load, driver = options.sized(PIECES, WAKES), Load(options.callers), Driver(lab)
    labs = {_NONE: lab.another(), _MANY: lab}
    backends = {name: Backends(it) for name, it in labs.items()}
    fleets = {name: Sidecar(tick=SHORT_TICK_SECONDS) for name in labs}
    routes = {name: fleets[name].start(it, load) for name, it in labs.items()}
    for route in routes.values():
        route.wait_until_open()
    clients = driver.connect(fleets[_MANY].daemons)
    # A wait by type alone, so that each event of the plain handoff is looked up among the waits.
    driver.run(_suspend(clients, "watchers", 1, lambda _: {"event": {"type": "shop.closed"}}))

    result = Result(f"{pieces:,} sleeping and {pieces:,} event-waiting pieces of work", [])
    for name, step in (("sleeping", _sleep), ("event-waiting", _wait_for_payment)):
        before = backends[_MANY].redis_data_bytes()
        driver.run(_suspend(clients, name, pieces, step), pieces / 100)
        _judge_size(result, name, backends[_MANY], before, pieces)
    _judge_idle(result, backends)
    _judge_handoff(result, routes, load, options)
    for name, wake in (("a sleep", _wake_sleepers), ("an event", _wake_waiters)):
        late = driver.run(wake(*clients))
        ranks = {"p50": 50, "p99": 99, "at most": 100}
        result.figures += [Figure(f"ms late, {it}", f"a wake by {name}", [percentile(late, ranks[it])]) for it in ranks]
        result.targets.append(
            Target(f"ms late at p99: a wake by {name}", percentile(late, 99), "at most", MOST_LATE_MS)
        )
    return result


def _queue(name: str) -> str:
    return f"/v1/subscriptions/{name}"


async def _claim_new(client: Client, name: str, numbers: range) -> list[Any]:
    await client.call("POST", "/v1/events", [{"type": f"order.{name}", "subject": f"order-{it}"} for it in numbers])
    return await take(client, _queue(name), len(numbers))


async def _subscribe(client: Client, name: str) -> None:
    await client.call("PUT", _queue(name), {"types": [f"order.{name}"], "start": "new", "max_in_flight": 10**6})


async def _take_steps(client: Client, deliveries: list[Any], step: Step) -> None:
    calls = (("POST", f"/v1/deliveries/{it['id']}/steps/pause", step(it["event"]["subject"])) for it in deliveries)
    await call_all(client, calls, _CALLERS)


async def _suspend(clients: Sequence[Client], name: str, pieces: int, step: Step) -> None:
    await _subscribe(clients[0], name)
    pages = (range(first, min(first + MOST_AT_ONCE, pieces)) for first in range(0, pieces, MOST_AT_ONCE))

    async def work(client: Client) -> None:
        for page in pages:
            await _take_steps(client, await _claim_new(client, name, page), step)

    await asyncio.gather(*map(work, clients))
    if (suspended := (await clients[0].call("GET", _queue(name)))["suspended"]) != pieces:
        raise BenchmarkError(f"Of {pieces:,} pieces of work, {suspended:,} are suspended.")


def _judge_size(result: Result, name: str, backends: Backends, before: int, pieces: int) -> None:
    time.sleep(1)  # for the audit records to leave Redis
    at_first = (backends.redis_data_bytes() - before) / pieces
    backends.expire_receipts()
    later = (backends.redis_data_bytes() - before) / pieces
    result.figures += [Figure(f"Redis bytes, {name}", "for 15 minutes", [at_first])]
    result.figures += [Figure(f"Redis bytes, {name}", "from then on", [later])]
    result.targets.append(Target(f"Redis bytes for each piece of {name} work", later, "at most", MOST_BYTES))


def _judge_idle(result: Result, backends: dict[str, Backends]) -> None:
    time.sleep(START_UP_TICKS * SHORT_TICK_SECONDS)
    before = {name: it.totals() for name, it in backends.items()}
    time.sleep(IDLE_TICKS * SHORT_TICK_SECONDS)
    counts = {name: it.since(before[name]) for name, it in backends.items()}
    for metric in (REDIS, TO_NATS, REDIS_CPU):
        result.figures += [Figure(f"idle: {metric} a tick", it, [counts[it][metric] / IDLE_TICKS]) for it in counts]
    ours, theirs = (counts[it][REDIS] + counts[it][TO_NATS] for it in (_MANY, _NONE))
    result.targets.append(Target("idle requests with suspended work over without", ours / theirs, "at most", MOST_IDLE))


def _judge_handoff(result: Result, routes: dict[str, Route], load: Load, options: Options) -> None:
    def both(route: Route, seconds: float) -> Slice:
        flood, pace = route.flood(seconds, load), route.pace(seconds, options.settle_ms / 1000)
        return Slice(flood.count, flood.values | pace.values, {})

    entrants = {name: partial(both, route) for name, route in routes.items()}
    slices = interleave(entrants, options.rounds * TURNS_A_ROUND, options.slice_seconds * SHORT_SLICE)
    result.figures += figures(slices, {"rate": RATE, "p50": P50})
    many, none = slices[_MANY], slices[_NONE]
    for name, shares in (("under load", ratios(none, many, "rate")), ("one at a time", ratios(many, none, "p50"))):
        slowdown = Figure("% slower", name, [100 * (it - 1) for it in shares])
        result.figures.append(slowdown)
        result.targets.append(Target(f"% slower handoff, {name}", slowdown.median, "at most", MOST_SLOWDOWN_PERCENT))


async def _woken(worker: Client, name: str) -> tuple[str, float]:
    """The subject of the next work that wakes, and when the worker had it."""
    (delivery,) = await take(worker, _queue(name), 1)
    arrived = time.time()
    if delivery["steps"]["pause"]["state"] != "done":
        raise BenchmarkError(f"Work woke with the steps {delivery['steps']}.")
    await worker.call("POST", f"/v1/deliveries/{delivery['id']}/ack")
    return delivery["event"]["subject"], arrived


async def _wake_sleepers(client: Client, worker: Client) -> list[float]:
    await _subscribe(client, "napping")
    deliveries, first = await _claim_new(client, "napping", range(WAKES)), time.time() + _FIRST_WAKE_SECONDS
    due = {f"order-{it}": round(first + it * _BETWEEN_WAKES_SECONDS, 3) for it in range(WAKES)}
    await _take_steps(client, deliveries, lambda subject: {"sleep": due[subject]})
    woken = [await _woken(worker, "napping") for _ in range(WAKES)]
    late = [(arrived - due.pop(subject)) * 1000 for subject, arrived in woken]
    if min(late) < 0:
        raise BenchmarkError(f"A sleep ended {-min(late):.1f} ms early.")
    return late


async def _wake_waiters(client: Client, worker: Client) -> list[float]:
    late = []
    for subject in map("order-{}".format, range(WAKES)):
        waking = asyncio.create_task(_woken(worker, "event-waiting"))
        await asyncio.sleep(_BETWEEN_WAKES_SECONDS / 2)
        start = time.time()
        await client.call("POST", "/v1/events", {"type": "order.paid", "subject": subject})
        woken, arrived = await waking
        if woken != subject:
            raise BenchmarkError(f"The payment of {subject} woke {woken}.")
        late.append((arrived - start) * 1000)
    return late
