"""How fast events pass from producer to consumer: one at a time, concurrently, and in batches."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from benchmarks.contenders import CONTENDERS
from benchmarks.lab import Lab
from benchmarks.options import Options
from benchmarks.results import Figure, Result, Target
from benchmarks.rounds import interleave, summarise
from benchmarks.route import Route
from benchmarks.workload import BATCH, Load

MOST_P50_RATIO = 1.75
LEAST_THROUGHPUT_RATIO = 1.3

_P50 = "p50, ms"
_RATE = "handoffs/s"


def latency(lab: Lab, options: Options) -> Result:
    with _routes(lab, options, Load()) as routes:
        entrants = {name: partial(route.pace, settle=options.settle_ms / 1000) for name, route in routes.items()}
        slices = interleave(entrants, options.rounds, options.slice_seconds)
    result = summarise("One at a time", slices, {"p50": _P50, "p99": "p99, ms"})
    peer = min(_celery(result, _P50), key=lambda figure: figure.median, default=None)
    if peer and peer.sidecar_ratio is not None:
        result.targets.append(Target(f"p50 over {peer.subject}", peer.sidecar_ratio, "at most", MOST_P50_RATIO))
    return result


def throughput(lab: Lab, options: Options) -> Result:
    result = _flood(f"{options.callers} callers on each side", lab, options, Load(options.callers))
    peer = max(_celery(result, _RATE), key=lambda figure: figure.median, default=None)
    if peer and peer.sidecar_ratio is not None:
        name = f"throughput over {peer.subject}"
        result.targets.append(Target(name, peer.sidecar_ratio, "at least", LEAST_THROUGHPUT_RATIO))
    return result


def batches(lab: Lab, options: Options) -> Result | None:
    title = f"Batches of {BATCH}, {options.batch_callers} callers on each side"
    result = _flood(title, lab, options, Load(options.batch_callers, BATCH))
    return result if result.figures else None


def _flood(title: str, lab: Lab, options: Options, load: Load) -> Result:
    with _routes(lab, options, load) as routes:
        entrants = {}
        for name, route in routes.items():
            choices = CONTENDERS[name].producer_callers(load)
            for callers in choices:
                label = f"{name} ({callers} sending)" if len(choices) > 1 else name
                entrants[label] = partial(route.flood, load=Load(callers, load.batch))
        slices = interleave(entrants, options.rounds, options.slice_seconds)
    return summarise(title, slices, {"rate": _RATE})


@contextmanager
def _routes(lab: Lab, options: Options, load: Load) -> Iterator[dict[str, Route]]:
    names = [name for name in options.contenders if load.batch == 1 or CONTENDERS[name].batches]
    routes = {name: CONTENDERS[name].start(lab, load) for name in names}
    for route in routes.values():
        route.wait_until_open()
    yield routes
    for route in routes.values():
        route.check_no_stragglers()


def _celery(result: Result, metric: str) -> list[Figure]:
    return [figure for figure in result.figures if figure.metric == metric and figure.subject.startswith("celery")]
