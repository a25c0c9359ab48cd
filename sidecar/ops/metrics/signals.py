"""The three signals, worked out from a tally, and what they mean in words."""

from collections import defaultdict
from dataclasses import dataclass, field

from msgspec import Struct

from sidecar.core.meter import BOUNDS, Labels
from sidecar.ops.metrics.window import SUM, Past, Tally

# Less waiting than this is not worth a remark, however quick the work.
_NOTICEABLE_SECONDS = 0.25
_BURSTY, _ENOUGH_ARRIVALS = 10, 20
_RARE_FIRES = 0.01
_CAUSES = {
    "silent_delivery": "agents going silent, so have them extend or ack sooner",
    "stalled_run": "stalled runs, which say what holds them up",
    "lost_webhook": "webhooks that did not come, so check the ingress and the jobs' SLA",
}


class Spread(Struct, kw_only=True):
    """Seconds. Percentiles are estimated from buckets."""

    count: int
    mean: float | None = None
    p50: float | None = None
    p95: float | None = None


class Edge(Spread):
    producer: str
    subscription: str
    per_minute: float


class Timing(Spread):
    subscription: str


class Consumer(Struct):
    subscription: str
    agent: str
    count: int


class Watchdog(Struct):
    fires: int
    per_minute: float
    rate: float  # for each delivery handed out
    causes: dict[str, int]


class Signals(Struct):
    window: int
    inter_arrival: list[Edge]
    dispatch_delay: list[Timing]
    processing_time: list[Timing]
    consumers: list[Consumer]
    watchdog: Watchdog
    completions: dict[str, int]
    meaning: dict[str, str]


@dataclass
class _Histogram:
    buckets: list[int] = field(default_factory=lambda: [0] * (len(BOUNDS) + 1))
    total_ms: int = 0

    def fill(self, spread: Spread) -> None:
        if count := sum(self.buckets):
            spread.mean = round(self.total_ms / 1000 / count, 4)
            spread.p50, spread.p95 = (round(percentile(self.buckets, rank), 4) for rank in (0.5, 0.95))


def percentile(buckets: list[int], rank: float) -> float:
    """As Prometheus does it: linear within the bucket, and no more than the last bound."""
    wanted = rank * sum(buckets)
    for low, high, count in zip((0, *BOUNDS), BOUNDS, buckets, strict=False):
        if count and wanted <= count:
            return low + (high - low) * wanted / count
        wanted -= count
    return BOUNDS[-1]


def signals_of(past: Past, window: int) -> Signals:
    tally, minutes = past.tally, max(1, past.seconds / 60)
    gaps, edges = _histograms(tally, "inter_arrival_seconds"), []
    for (producer, subscription), count in _counts(tally, "arrivals").items():
        edges.append(Edge(producer, subscription, round(count / minutes, 2), count=count))
        gaps[producer, subscription].fill(edges[-1])
    consumers = [
        Consumer(subscription, agent, count) for (agent, subscription), count in _counts(tally, "taken").items()
    ]
    delays, times = _timings(tally, "dispatch_delay_seconds"), _timings(tally, "processing_seconds")

    causes = {cause: tally["watchdog_fires", (cause,), ""] for cause in _CAUSES}
    fires, taken = sum(causes.values()), sum(consumer.count for consumer in consumers)
    watchdog = Watchdog(fires, round(fires / minutes, 3), round(fires / max(1, taken), 5), causes)
    completions = {via: tally["completions", (via,), ""] for via in ("push", "poll")}
    meaning = {
        "inter_arrival": _explain_arrivals(edges),
        "dispatch_delay": _explain_delays(delays, times),
        "watchdog": _explain_fires(watchdog, taken),
    }
    return Signals(window, edges, delays, times, consumers, watchdog, completions, meaning)


def _counts(tally: Tally, metric: str) -> dict[Labels, int]:
    return dict(sorted((labels, count) for (name, labels, _), count in tally.items() if name == metric))


def _histograms(tally: Tally, metric: str) -> dict[Labels, _Histogram]:
    found: dict[Labels, _Histogram] = defaultdict(_Histogram)
    for (name, labels, part), amount in tally.items():
        if name == metric and isinstance(part, int):
            found[labels].buckets[part] = amount
        elif name == metric and part == SUM:
            found[labels].total_ms = amount
    return found


def _timings(tally: Tally, metric: str) -> list[Timing]:
    timings = []
    for (subscription,), histogram in sorted(_histograms(tally, metric).items()):
        timings.append(Timing(subscription, count=sum(histogram.buckets)))
        histogram.fill(timings[-1])
    return timings


def _said(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    return f"{seconds:.1f} s" if seconds < 120 else f"{seconds / 60:.0f} min"


def _explain_arrivals(edges: list[Edge]) -> str:
    if not edges:
        return "No work has been handed over lately."
    edge = max(edges, key=lambda it: it.count)
    start = f"The busiest edge is {edge.producer} to {edge.subscription}"
    if edge.mean is None or edge.p50 is None:
        return f"{start}, with one event so far."
    if edge.count >= _ENOUGH_ARRIVALS and edge.mean > _BURSTY * edge.p50:
        return f"{start}. Its events come in bursts, {_said(edge.p50)} apart but {_said(edge.mean)} on average."
    return f"{start}, with an event every {_said(edge.mean)} on average."


def _explain_delays(delays: list[Timing], times: list[Timing]) -> str:
    if not delays:
        return "Nothing has been dispatched lately."
    work = {timing.subscription: timing.mean or 0 for timing in times}
    worst = max(delays, key=lambda it: (it.mean or 0) - work.get(it.subscription, 0))
    name, delay = worst.subscription, worst.mean or 0
    if delay <= max(_NOTICEABLE_SECONDS, work.get(name, 0)):
        return "The agents keep up: no subscription's events wait much longer than their work takes."
    takes = f", and the work takes {_said(work[name])}" if name in work else ""
    return f"Events of {name} wait {_said(delay)} for an agent{takes}. Add replicas, or see what holds it back."


def _explain_fires(watchdog: Watchdog, taken: int) -> str:
    if not watchdog.fires:
        return "The watchdog has not fired: all news has come by push."
    start = f"The watchdog has fired {'once' if watchdog.fires == 1 else f'{watchdog.fires:,} times'}"
    start += f" in {taken:,} {'delivery' if taken == 1 else 'deliveries'}"
    if watchdog.rate <= _RARE_FIRES:
        return f"{start}, which is rare enough."
    return f"{start}, mostly for {_CAUSES[max(watchdog.causes, key=watchdog.causes.__getitem__)]}."
