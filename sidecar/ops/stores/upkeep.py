"""On the tick: tell the namespace this sidecar's settings for full stores, sample the stores, and trim the trail."""

import msgspec

from sidecar.core.kernel import Kernel
from sidecar.core.nats.audit_retention import restore_audit_retention
from sidecar.core.tasks.ticker import Tick
from sidecar.ops.stores import store
from sidecar.ops.stores.service import StoreService
from sidecar.ops.stores.trimming import TrailTrimmer


class StoreUpkeep:
    def __init__(self, kernel: Kernel, service: StoreService, when_full: dict[str, str]) -> None:
        self._kernel = kernel
        self._service = service
        self._trimmer = TrailTrimmer(kernel)
        self._is_first = True
        # After the first tick they only replace what Redis has lost, or sidecars that disagree would take turns.
        kernel.ticker.questions["stores"] = lambda: {"when_full": when_full, "is_first": self._is_first}

    async def reconcile(self, tick: Tick) -> None:
        self._is_first = False
        due = msgspec.convert(tick.report.answers["stores"], store.Due)
        if tick.just_opened:
            await restore_audit_retention(self._kernel.streams.audit)
        if tick.report.upkeep and due.sample:
            await self._service.record_sample(due.position)
        if tick.report.upkeep and due.trail:
            dropped = await self._trimmer.run_once()
            await self._kernel.scripts.call(store.RECORD, {"position": due.position, "dropped": dropped})
