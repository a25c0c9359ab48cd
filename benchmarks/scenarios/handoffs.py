"""How fast events pass from producer to consumer: one at a time, concurrently, and in batches."""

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


def latency(lab: Lab, options: Options) -> Result:
    with _routes(lab, options, Load()) as routes:
        entrants = {name: partial(route.pace, settle=options.settle_ms / 1000) for name, route in routes.items()}
        slices = interleave(entrants, options.rounds, options.slice_seconds)
    result = summarise("One at a time", slices, {"p50": P50, "p99": P99})
    result.targets += [
        *_target(result, P50, "celery-prefork", "p50", "at most", 1),
        *_target(result, P99, "celery-prefork", "p99", "at most", 1),
        *_target(result, P50, "restate", "p50", "at most", 0.5),
    ]
    result.figures += _synced_over_restate(slices, "p50", "p50") + _synced_over_restate(slices, "p99", "p99")
    return result


def throughput(lab: Lab, options: Options) -> Result:
    slices = _flood(lab, options, Load(options.callers))
    result = summarise(f"{options.callers} callers on each side", slices, {"rate": RATE})
    celeries = [figure for name, figure in result.of(RATE).items() if name.startswith("celery")]
    if celeries:
        fastest = max(celeries, key=lambda figure: figure.median)
        result.targets += _target(result, RATE, fastest.subject, "throughput", "at least", 2)
    result.targets += _target(result, RATE, "restate", "throughput", "at least", 2)
    result.figures += _synced_over_restate(slices, "rate", "throughput")
    if "sidecar" in slices:
        result.figures += ceiling(result.cpu_us_per_handoff["sidecar"])
    return result


def batches(lab: Lab, options: Options) -> Result | None:
    if not (slices := _flood(lab, options, Load(options.batch_callers, BATCH))):
        return None
    result = summarise(f"Batches of {BATCH}, {options.batch_callers} callers on each side", slices, {"rate": RATE})
    result.targets += _target(result, RATE, "jetstream", "batches", "at least", 0.25)
    if "sidecar" in slices:
        result.figures += ceiling(result.cpu_us_per_handoff["sidecar"])
    return result


def ceiling(cpu_us: Mapping[str, float]) -> list[Figure]:
    """A namespace has one Redis thread and one log, so more sidecars cannot take it past the lower of these."""
    metric = "one namespace's ceiling, handoffs/s"
    return [Figure(metric, f"one core of {it}", [1e6 / cpu_us[it]]) for it in ("Redis", "NATS") if cpu_us[it]]


def _target(result: Result, metric: str, peer: str, name: str, bound: Bound, limit: float) -> list[Target]:
    """Empty unless both the sidecar and the peer ran."""
    figure = result.of(metric).get(peer)
    if figure is None or figure.sidecar_ratio is None:
        return []
    return [Target(f"{name} over {peer}", figure.sidecar_ratio, bound, limit)]


def _synced_over_restate(slices: Slices, key: str, name: str) -> list[Figure]:
    if "sidecar-fsync" not in slices or "restate" not in slices:
        return []
    return [Figure(f"{name} over restate", "sidecar-fsync", ratios(slices["sidecar-fsync"], slices["restate"], key))]


def _flood(lab: Lab, options: Options, load: Load) -> Slices:
    with _routes(lab, options, load) as routes:
        entrants = {}
        for name, route in routes.items():
            choices = CONTENDERS[name].producer_callers(load)
            for callers in choices:
                label = f"{name} ({callers} sending)" if len(choices) > 1 else name
                entrants[label] = partial(route.flood, load=Load(callers, load.batch))
        return interleave(entrants, options.rounds, options.slice_seconds)


@contextmanager
def _routes(lab: Lab, options: Options, load: Load) -> Iterator[dict[str, Route]]:
    names = [name for name in options.contenders if load.batch == 1 or CONTENDERS[name].batches]
    routes = {name: CONTENDERS[name].start(lab, load) for name in names}
    for route in routes.values():
        route.wait_until_open()
    yield routes
    for route in routes.values():
        route.check_no_stragglers()
