"""The deliveries that this sidecar has handed out and not seen end. Redis has the truth; this saves asking."""

import asyncio
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Protocol

from sidecar.core.errors import OUTAGES
from sidecar.core.formats.durations import milliseconds
from sidecar.core.formats.limits import BATCH_ITEMS
from sidecar.core.kernel import Kernel
from sidecar.core.tasks.background import happens_within
from sidecar.core.tasks.ticker import Tick
from sidecar.messaging.queues import store
from sidecar.messaging.queues.models import Claim, Delivery

_DRAIN_CHECK_SECONDS = 1.0


class Holder(Protocol):
    """A connection that deliveries are tied to."""

    takes_early_claims: bool

    def accept(self, deliveries: list[Delivery], is_tied: bool) -> list[Delivery]:
        """Take on those that are still claimed, and return them."""

    def note_unsent(self, ids: Iterable[str]) -> None:
        """The agent has not got these, so their loss is no news to it and costs no attempt."""

    def on_end(self, claim: Claim, outcome: str) -> None: ...


@dataclass(slots=True)
class _Handout:
    claim: Claim
    holder: Holder | None


class Handouts:
    def __init__(self, kernel: Kernel) -> None:
        # Called with the id of a delivery, perhaps long over, whose agent has shown life.
        self.on_heard: set[Callable[[str], None]] = set()
        self._scripts = kernel.scripts
        self._by_id: dict[str, _Handout] = {}
        self._emptied = asyncio.Event()
        kernel.signals.on("delivery_ended", self._end_all)
        kernel.signals.on("agent_heard", self._pass_on)

    def _end_all(self, news: list[str]) -> None:
        for index in range(0, len(news), 2):
            self.end(news[index], news[index + 1])

    def _pass_on(self, delivery_id: str) -> None:
        for callback in self.on_heard:
            callback(delivery_id)

    def __len__(self) -> int:
        return len(self._by_id)

    def __iter__(self) -> Iterator[Claim]:
        return (handout.claim for handout in self._by_id.values())

    def add(self, claim: Claim, holder: Holder | None) -> None:
        # A repeat with the same Idempotency-Key may have come by another connection.
        if (earlier := self._by_id.get(claim.id)) and earlier.holder and earlier.holder is not holder:
            earlier.holder.on_end(claim, "moved")
        self._by_id[claim.id] = _Handout(claim, holder)

    def claim(self, delivery_id: str) -> Claim | None:
        handout = self._by_id.get(delivery_id)
        return handout.claim if handout else None

    def end(self, delivery_id: str, outcome: str) -> None:
        if handout := self._by_id.pop(delivery_id, None):
            if handout.holder:
                handout.holder.on_end(handout.claim, outcome)
            if not self._by_id:
                self._emptied.set()

    async def tend(self, ids: Iterable[str], **changes: object) -> None:
        """Apply `changes` (see `tend.lua`), and learn of ends whose signal was lost."""
        remaining = list(ids)
        for start in range(0, len(remaining), BATCH_ITEMS):
            for ended in await self._scripts.collect(
                store.TEND, {"ids": remaining[start : start + BATCH_ITEMS], **changes}
            ):
                self.end(ended, "unknown")

    async def suspect(self, ids: list[str], stale: float) -> list[tuple[str, float]]:
        """Each that is still claimed, with the seconds until it counts as silent; see `suspect_deliveries.lua`."""
        found = []
        for start in range(0, len(ids), BATCH_ITEMS):
            args = {"ids": ids[start : start + BATCH_ITEMS], "stale_ms": milliseconds(stale)}
            found += await self._scripts.collect(store.SUSPECT_DELIVERIES, args)
        return [(delivery_id, due_in_ms / 1000) for delivery_id, due_in_ms in found]

    async def reconcile(self, tick: Tick) -> None:
        now_ms = self._scripts.now() * 1000
        await self.tend(id for id, it in self._by_id.items() if tick.just_opened or it.claim.expires_at < now_ms)

    async def drain(self) -> None:
        """Return once all are settled. Any that is not, now or later, runs out at no cost in attempts."""
        while self._by_id:
            self._emptied.clear()
            try:
                await self.tend(self._by_id, free=True)
            except OUTAGES:
                await asyncio.sleep(0.2)
            else:
                await happens_within(self._emptied, _DRAIN_CHECK_SECONDS)
