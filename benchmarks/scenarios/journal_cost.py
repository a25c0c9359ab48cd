"""What `journal` durability costs beside `redis`: under load, for a lone handoff, and when idle.

`journal-throughput`, `journal-latency`: The loads of `throughput` and `latency` with `journal` durability, beside
`redis`. Also the requests to each backend for a handoff.

In `journal-throughput` and `journal-latency`, each durability has two sidecars and a namespace on the same servers, and
they take turns. Throughput has two turns a round, since snapshots fall into only some. Requests are counted by the
servers, and include the producer's polling for completion. Journal appends are among the messages to NATS.

The journal records each write in Redis, which is most of its cost. All processes share the cores, so that shows in
full.

`journal-idle`: The requests and RSS of an idle sidecar with `journal` durability, beside one with `redis`.

In `journal-idle`, each durability has its own servers and one sidecar, with a subscription and a waiting long poll.
Both are counted over the same 60 ticks. `SIDECAR_TICK` is 0.25 s instead of 12, so the window holds 12 minutes' ticks
and upkeep. It does not hold work that goes by the clock, such as the daily snapshot.
"""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from benchmarks.backends import APPENDS, REDIS, TO_NATS, Backends
from benchmarks.contenders.sidecar import DurableSidecar
from benchmarks.daemons import Daemon
from benchmarks.errors import BenchmarkError
from benchmarks.lab import Lab
from benchmarks.options import DURABILITIES, Options
from benchmarks.processes import rss_mib
from benchmarks.results import Figure, Result, Target
from benchmarks.rounds import Slices, interleave, ratios, summarise
from benchmarks.route import Route, Slice
from benchmarks.scenarios.handoffs import P50, P99, RATE
from benchmarks.scenarios.idle import start_waiting_agent
from benchmarks.workload import Load

MOST_P50, MOST_IDLE = 1.25, 1.1
# Snapshots fall into few slices, so throughput needs more of them.
TURNS_A_ROUND = 2
SHORT_TICK_SECONDS, START_UP_TICKS, IDLE_TICKS = 0.25, 12, 60

_COUNTED = {name: f"{name} per handoff" for name in (REDIS, TO_NATS, APPENDS)}


def throughput(lab: Lab, options: Options) -> Result | None:
    if "sidecar" not in options.contenders:
        return None
    load = Load(options.callers)
    turns = replace(options, rounds=options.rounds * TURNS_A_ROUND)
    slices = _take_turns(lab, turns, load, partial(Route.flood, load=load))
    result = summarise(f"With the journal and without, {options.callers} callers", slices, {"rate": RATE, **_COUNTED})
    result.figures.append(_over_redis(slices, "rate", "throughput"))
    return result


def latency(lab: Lab, options: Options) -> Result | None:
    if "sidecar" not in options.contenders:
        return None
    slices = _take_turns(lab, options, Load(), partial(Route.pace, settle=options.settle_ms / 1000))
    result = summarise("With the journal and without, one at a time", slices, {"p50": P50, "p99": P99, **_COUNTED})
    result.figures.append(ratio := _over_redis(slices, "p50", "p50"))
    result.targets.append(Target("p50 with the journal over without", ratio.median, "at most", MOST_P50))
    return result


def _take_turns(lab: Lab, options: Options, load: Load, run: Callable[[Route, float], Slice]) -> Slices:
    backends = Backends(lab)
    routes: dict[str, Route] = {it: DurableSidecar(it).start(lab, load) for it in DURABILITIES}
    for route in routes.values():
        route.wait_until_open()

    def counted(name: str, seconds: float) -> Slice:
        before = backends.of_redis() | backends.of_nats() | backends.of_journal(name)
        one = run(routes[name], seconds)
        after = backends.of_redis() | backends.of_nats() | backends.of_journal(name)
        if (after[APPENDS] > before[APPENDS]) != (name == "journal"):
            raise BenchmarkError(f"The durability {name} was not in force.")
        return replace(one, values=one.values | {it: (after[it] - before[it]) / one.count for it in _COUNTED})

    slices = interleave({name: partial(counted, name) for name in routes}, options.rounds, options.slice_seconds)
    for route in routes.values():
        route.check_no_stragglers()
    return slices


def _over_redis(slices: Slices, key: str, name: str) -> Figure:
    return Figure(f"{name} over redis", "journal", ratios(slices["journal"], slices["redis"], key))


def idle(lab: Lab, options: Options) -> Result | None:
    if "sidecar" not in options.contenders:
        return None
    idlers = {it.durability: _Idler(it) for it in map(lab.another, DURABILITIES)}
    time.sleep(START_UP_TICKS * SHORT_TICK_SECONDS)
    before = {name: idler.counts() for name, idler in idlers.items()}
    time.sleep(IDLE_TICKS * SHORT_TICK_SECONDS)
    values = {name: idler.values(before[name]) for name, idler in idlers.items()}
    ours, theirs = values["journal"], values["redis"]
    return Result(
        f"Idle with the journal and without, over {IDLE_TICKS} ticks of {SHORT_TICK_SECONDS:g} s",
        [Figure(metric, name, [own[metric]]) for metric in ours for name, own in values.items()],
        [
            Target(f"idle {name} with the journal over without", ours[metric] / theirs[metric], "at most", MOST_IDLE)
            for name, metric in (("requests", "all requests a tick"), ("RSS", "sidecar's RSS, MiB"))
        ],
    )


class _Idler:
    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        self._backends = Backends(lab)
        self._daemon = Daemon(lab, "idler", lab.nats.url, lab.redis.url, tick=SHORT_TICK_SECONDS)
        start_waiting_agent(lab, self._daemon)

    def counts(self) -> Counter[str]:
        return self._backends.totals() + Counter(self._backends.of_journal())

    def values(self, before: Counter[str]) -> dict[str, float]:
        counts = self.counts() - before
        self._lab.check_running()
        if not self._daemon.is_ready():
            raise BenchmarkError("The idle sidecar is no longer ready.")
        return {
            **{f"{name} a tick": counts[name] / IDLE_TICKS for name in _COUNTED},
            "all requests a tick": (counts[REDIS] + counts[TO_NATS]) / IDLE_TICKS,
            "sidecar's RSS, MiB": rss_mib(self._daemon.child.pid),
            "Redis's RSS, MiB": rss_mib(self._lab.redis.pid),
            "NATS's RSS, MiB": rss_mib(self._lab.nats.pid),
        }
