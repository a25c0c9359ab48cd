"""A handler of ten durable steps, beside Restate's."""

from collections.abc import Callable, Mapping
from functools import partial

from benchmarks.contenders import CONTENDERS
from benchmarks.contenders.sidecar import DurableSidecar
from benchmarks.lab import Lab
from benchmarks.options import Options
from benchmarks.results import Bound, Figure, Result, Target
from benchmarks.rounds import Slices, interleave, ratios, summarise
from benchmarks.route import Route, Slice
from benchmarks.scenarios.handoffs import P50, P99
from benchmarks.workload import Load

STEPS = 10
# Sending is so much quicker than handling that a slice is a number of events: this many for each of its seconds.
EVENTS_A_SECOND = 200

_PEER = "restate"


def latency(lab: Lab, options: Options) -> Result | None:
    slices = _take_turns(lab, options, Load(steps=STEPS), partial(Route.pace, settle=options.settle_ms / 1000))
    return _judge(f"A handler of {STEPS} steps, one at a time", slices, {"p50": P50, "p99": P99}, "p50", "at most")


def throughput(lab: Lab, options: Options) -> Result | None:
    load = Load(options.callers, steps=STEPS)
    slices = _take_turns(
        lab, options, load, lambda it, seconds: it.flood(seconds, load, round(seconds * EVENTS_A_SECOND))
    )
    title = f"A handler of {STEPS} steps, {options.callers} at a time"
    return _judge(title, slices, {"rate": "handlers/s"}, "rate", "at least")


def _take_turns(lab: Lab, options: Options, load: Load, run: Callable[[Route, float], Slice]) -> Slices:
    lab.durability = "redis"
    contenders = {"sidecar": CONTENDERS["sidecar"], "sidecar-journal": DurableSidecar("journal")}
    contenders = contenders if "sidecar" in options.contenders else {}
    contenders |= {name: CONTENDERS[name] for name in ("sidecar-fsync", _PEER) if name in options.contenders}
    routes = {name: contender.start(lab, load) for name, contender in contenders.items()}
    for route in routes.values():
        route.wait_until_open()
    slices = interleave({name: partial(run, it) for name, it in routes.items()}, options.rounds, options.slice_seconds)
    for route in routes.values():
        route.check_no_stragglers()
    return slices


def _judge(title: str, slices: Slices, metrics: Mapping[str, str], key: str, bound: Bound) -> Result | None:
    if not slices:
        return None
    result = summarise(title, slices, metrics)
    what = "throughput" if key == "rate" else key
    for name in slices if _PEER in slices else ():
        if name != _PEER:
            ratio = Figure(f"{what} over {_PEER}", name, ratios(slices[name], slices[_PEER], key))
            result.figures.append(ratio)
            result.targets.append(Target(f"{STEPS} steps: {what} of {name} over {_PEER}", ratio.median, bound, 1))
    return result
