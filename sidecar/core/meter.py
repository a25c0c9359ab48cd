"""Counts and durations, kept as cheaply as can be. The `metrics` package says what they mean, and shows them."""

import time
from bisect import bisect_left
from collections import defaultdict
from dataclasses import dataclass, field

from sidecar.core import timing

# Upper bounds, in seconds. A last bucket takes the rest.
BOUNDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 900, 3600)
MOST_SERIES = 200  # of one metric
OVERFLOW = "(other)"

Labels = tuple[str, ...]


@dataclass(slots=True)
class Series:
    total: float = 0
    buckets: list[int] = field(default_factory=lambda: [0] * (len(BOUNDS) + 1))
    is_fresh: bool = True


class Meter:
    def __init__(self) -> None:
        self.by_metric: dict[str, dict[Labels, Series]] = defaultdict(dict)
        self._swept_at = time.monotonic()

    def count(self, metric: str, *labels: str, amount: float = 1) -> None:
        self._series(metric, labels).total += amount

    def observe(self, metric: str, seconds: float, *labels: str, times: int = 1) -> None:
        series = self._series(metric, labels)
        series.total += seconds * times
        series.buckets[bisect_left(BOUNDS, seconds)] += times

    def _series(self, metric: str, labels: Labels) -> Series:
        known = self.by_metric[metric]
        if series := known.get(labels):
            series.is_fresh = True
            return series
        if len(known) >= MOST_SERIES and time.monotonic() - self._swept_at > timing.SERIES_IDLE_SECONDS:
            self._drop_idle()
        return known.setdefault(labels if len(known) < MOST_SERIES else (OVERFLOW,) * len(labels), Series())

    def _drop_idle(self) -> None:
        """Or else subscriptions that are long gone would keep all the room."""
        self._swept_at = time.monotonic()
        for known in self.by_metric.values():
            is_full = len(known) >= MOST_SERIES
            for labels, series in list(known.items()):
                if is_full and not series.is_fresh:
                    del known[labels]
                series.is_fresh = False
