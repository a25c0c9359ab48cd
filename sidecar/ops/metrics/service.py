"""Gathers what scripts have measured, and what a scrape shows."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from sidecar import __version__
from sidecar.core.errors import OUTAGES
from sidecar.core.kernel import Kernel
from sidecar.core.meter import Labels
from sidecar.messaging.regions.models import NAME as REGIONS
from sidecar.messaging.regions.service import RegionService
from sidecar.ops.metrics import store
from sidecar.ops.metrics.signals import Signals, signals_of
from sidecar.ops.metrics.window import Window
from sidecar.ops.stores.service import StoreService

_IN_THE_WINDOW = frozenset(("arrivals", "watchdog_fires", "completions"))


class MetricService:
    def __init__(
        self,
        kernel: Kernel,
        stores: StoreService,
        regions: RegionService,
        is_fleet_large: Callable[[], bool],
        with_namespace_gauges: bool,
    ) -> None:
        self.window = Window(kernel, is_fleet_large)
        self._kernel = kernel
        self._stores = stores
        self._regions = regions
        self._meter = kernel.meter
        self._with_namespace_gauges = with_namespace_gauges
        kernel.signals.on("measured", self._take_in)
        kernel.gate.on_change.append(self._count_closure)

    def _take_in(self, measures: list[list[Any]]) -> None:
        """See `measures.lua`."""
        for metric, value, *listed in measures:
            labels = tuple(listed)
            if metric.endswith("_seconds"):
                for milliseconds, times in Counter(value).items() if len(value) > 1 else [(value[0], 1)]:
                    self._meter.observe(metric, milliseconds / 1000, *labels, times=times)
                    self.window.observe(metric, labels, milliseconds, times)
                continue
            self._meter.count(metric, *labels, amount=value)
            if metric in _IN_THE_WINDOW:
                self.window.count(metric, labels, value)
            elif metric == "dispatches":
                self.window.count("taken", (self._kernel.agent, *labels), value)

    def _count_closure(self) -> None:
        if self._kernel.gate.reason:
            self._meter.count("gate_closures")

    async def signals(self, seconds: float) -> Signals:
        minutes = math.ceil(seconds / 60)
        return signals_of(await self.window.read(minutes), minutes * 60)

    async def _journal_gauges(self) -> dict[str, float]:
        status = await self._kernel.journal.status()
        is_pending = status.why_pending(self._kernel.durability.waiting) is not None
        gauges: dict[str, float] = {"in_force": status.is_in_force, "pending": is_pending}
        if status.phase == "open":
            gauges |= {"bytes": status.used, "limit_bytes": status.limit, "tail_bytes": status.tail_bytes}
            gauges |= {"full": status.full is not None, "snapshot_limit_bytes": status.snapshot_limit}
        if status.base and status.snapshot_at:
            age = max(self._kernel.now() - status.snapshot_at / 1000, 0)
            gauges |= {"snapshot_bytes": status.base.size, "snapshot_age_seconds": age}
        return gauges

    async def _add_regions(self, gauges: dict[str, dict[Labels, float]]) -> None:
        for it in (await self._regions.list()).regions if self._kernel.formats.is_in_use(REGIONS) else ():
            values = {"connected": it.connected, "pending": it.pending, "lag_seconds": it.lag, "refusals": it.refused}
            values |= {"held_bytes": it.held_bytes, "held_limit_bytes": it.max_bytes}
            values |= {} if it.clock_offset is None else {"clock_offset_seconds": it.clock_offset}
            for metric, value in () if it.retired else values.items():
                gauges[f"region_{metric}"][it.name,] = value

    async def scrape(self, is_ready: bool) -> bytes:
        # Imported late, so that a sidecar that nobody scrapes does not pay for it.
        from sidecar.ops.metrics.exposition import render

        gauges: dict[str, dict[Labels, float]] = defaultdict(dict)
        gauges["ready"], gauges["build_info"] = {(): is_ready}, {(__version__,): 1}
        if info := self._kernel.log.latest_info:
            gauges["log_bytes"], gauges["log_limit_bytes"] = {(): info.state.bytes}, {(): info.config["max_bytes"]}
        if self._with_namespace_gauges and self._kernel.gate.reason is None:
            with suppress(*OUTAGES):  # a scrape matters most then
                for metric, value in (await self._journal_gauges()).items():
                    gauges[f"journal_{metric}"][()] = value
                for metric, value, labels in await self._kernel.scripts.collect(store.GAUGES, {}):
                    gauges[metric][tuple(labels)] = value
                for it in await self._stores.forecasts():
                    gauges["store_full_in_seconds"][it.name,] = math.inf if it.full_in is None else it.full_in
                    if it.name in ("audit", "blobs", "archive"):
                        gauges[f"{it.name}_bytes"][()] = it.bytes
                        gauges[f"{it.name}_limit_bytes"][()] = it.limit_bytes or -1
                await self._add_regions(gauges)
        return render(self._meter, gauges, self._kernel.namespace.name)
