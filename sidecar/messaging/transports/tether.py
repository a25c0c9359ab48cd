"""The deliveries that one connection holds. When it or its sidecar goes, they go to someone else within seconds."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from sidecar.core import timing
from sidecar.core.formats.durations import milliseconds
from sidecar.core.kernel import Kernel
from sidecar.core.tasks.background import happens_within
from sidecar.core.waiting.keep import keep
from sidecar.messaging.queues.dispatching import Ask
from sidecar.messaging.queues.models import Delivery
from sidecar.messaging.queues.service import Queues


class Tether:
    def __init__(self, kernel: Kernel, queues: Queues, subscription: str) -> None:
        # Each unsettled delivery, with a future that gets its outcome.
        self.unsettled: dict[str, asyncio.Future[str]] = {}
        self._kernel = kernel
        self._queues = queues
        self._subscription = subscription
        self._untied: set[str] = set()
        self._refill: set[str] = set()  # taken since the agent last settled one
        self._last_end = float("-inf")
        self._one_ended = asyncio.Event()

    @asynccontextmanager
    async def holding(self) -> AsyncIterator[None]:
        async with keep(self._kernel.background, self._renew, self._release):
            yield

    async def take(self, most_unsettled: int, wait: float) -> list[Delivery]:
        """Wait for room, or else for deliveries to fill it. While the sidecar drains there is no room."""
        room = most_unsettled - len(self.unsettled)
        if room <= 0 or self._kernel.draining:
            self._one_ended.clear()
            await happens_within(self._one_ended, wait)
            return []
        deliveries = await self._queues.dispatcher.next(Ask(self._subscription, room, tied=self._on_end), wait)
        # With a very short ack_timeout, one may be over before its payload is here.
        deliveries = [it for it in deliveries if self._queues.handouts.claim(it.claim.id)]
        for delivery in deliveries:
            self.unsettled[delivery.claim.id] = asyncio.get_running_loop().create_future()
            self._refill.add(delivery.claim.id)
        return deliveries

    async def untie(self, delivery_id: str) -> None:
        """The agent has it for good: it stays claimed, and goes on taking up room, whatever happens to us."""
        if delivery_id in self.unsettled:
            self._untied.add(delivery_id)
            await self._queues.handouts.tend([delivery_id], untie=True)

    def _on_end(self, delivery_id: str, outcome: str) -> None:
        self._untied.discard(delivery_id)
        self._refill.discard(delivery_id)
        if outcome in ("acked", "nacked", "dead"):
            self._refill, self._last_end = set(), time.monotonic()
        if ended := self.unsettled.pop(delivery_id, None):
            ended.set_result(outcome)
            self._one_ended.set()

    async def _renew(self) -> None:
        await self._queues.handouts.tend(self.unsettled, hold_ms=milliseconds(timing.HOLD_SECONDS))

    async def _release(self) -> None:
        tied = self.unsettled.keys() - self._untied
        # An agent that settles and hangs up has not seen what was sent in answer to its settling.
        unseen = self._refill if time.monotonic() - self._last_end < timing.ACK_CROSSING_SECONDS else set()
        free = tied if self._kernel.draining else tied & unseen
        for ids, costs in ((free, False), (tied - free, True)):
            if ids:
                await self._queues.dispatcher.release(ids, "The agent's connection closed.", costs=costs)
