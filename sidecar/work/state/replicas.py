"""The spaces that this sidecar caches or follows, and what keeps them honest."""

import asyncio
import heapq
import time
from contextlib import suppress

import msgspec

from sidecar.core.errors import OUTAGES
from sidecar.core.kernel import Kernel
from sidecar.core.tasks.ticker import Tick
from sidecar.work.state.cache import Cache
from sidecar.work.state.models import Change, Position
from sidecar.work.state.replica import Replica
from sidecar.work.state.rollbacks import RollbackCheck

_IDLE_SECONDS = 3600
_MOST_UNWATCHED = 1000
_MOST_IN_A_TICK = 500


class Replicas:
    def __init__(self, kernel: Kernel, cache_bytes: int) -> None:
        self.by_name: dict[str, Replica] = {}
        self.cache = Cache(cache_bytes)
        self._kernel = kernel
        self._rollback_check = RollbackCheck(kernel)
        kernel.signals.on("state_changed", self._on_push)
        kernel.signals.on("state_reset", self.reset)
        kernel.signals.on("state_removed", self._on_removed)
        kernel.gate.on_change.append(self._on_gate_change)
        # The gate stays closed while NATS is down, but state goes on.
        kernel.scripts.on_connect.append(self._after_outage)
        # Asked along with the tick, so that an idle follower costs no request of its own.
        kernel.ticker.questions["spaces"] = self._longest_unconfirmed

    def _longest_unconfirmed(self) -> list[str]:
        followed = (it for it in self.by_name.values() if it.position)
        return [it.name for it in heapq.nsmallest(_MOST_IN_A_TICK, followed, key=lambda it: it.confirmed_at)]

    def use(self, name: str) -> Replica:
        replica = self.by_name.get(name) or self.by_name.setdefault(name, Replica(self._kernel, self.cache, name))
        replica.used_at = time.monotonic()
        return replica

    def _on_push(self, pushed: dict[str, object]) -> None:
        if replica := self.by_name.get(str(pushed["space"])):
            replica.on_push(msgspec.convert(pushed, Change))

    def _on_removed(self, removed: tuple[str, int, int]) -> None:
        name, revision, stamp = removed
        if replica := self.by_name.get(name):
            replica.on_removed(Position(revision, stamp))

    def reset(self, name: str) -> None:
        if replica := self.by_name.get(name):
            replica.after_outage()

    def _on_gate_change(self) -> None:
        if self._kernel.gate.reason is None:
            self._after_outage()
        self.end_waits()

    def _after_outage(self) -> None:
        self._rollback_check.start({name: it.position for name, it in self.by_name.items() if it.position})
        for replica in self.by_name.values():
            replica.after_outage()

    def after_write(self, space: str, key: str, revision: int | None) -> None:
        if replica := self.by_name.get(space):
            replica.after_write(key, revision)

    def end_waits(self) -> None:
        for replica in self.by_name.values():
            replica.stir()

    async def reconcile(self, tick: Tick) -> None:
        for name, revision, stamp in tick.report.answers.get("spaces", ()):
            if replica := self.by_name.get(name):
                replica.on_head(Position(revision, stamp), tick.asked_at)
                replica.divergences.count_overdue()
        unwatched = sorted((it for it in self.by_name.values() if not it.watchers), key=lambda it: -it.used_at)
        for rank, replica in enumerate(unwatched):
            used_at = replica.used_at
            if rank >= _MOST_UNWATCHED or used_at < tick.asked_at - _IDLE_SECONDS:
                await replica.stop_following()
                if replica.used_at == used_at and not replica.watchers:
                    del self.by_name[replica.name]

    async def watch_over(self, period: float) -> None:
        """The watchdog's part: compare with the store whatever nothing else has confirmed for a period."""
        while True:
            await asyncio.sleep(period)
            for replica in list(self.by_name.values()):
                if replica.position:
                    with suppress(*OUTAGES):
                        await replica.confirm(time.monotonic() - period)
