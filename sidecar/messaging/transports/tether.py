"""The deliveries that one connection holds. When it or its sidecar goes, they go to someone else within seconds.

An agent that lets a pushed one expire is silent until it shows life, by an ack, a nack or an extend, however late.
"""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from functools import partial

from sidecar.core import timing
from sidecar.core.formats.durations import milliseconds
from sidecar.core.kernel import Kernel
from sidecar.core.tasks.background import happens_within, outlast_outages
from sidecar.core.waiting.keep import keep
from sidecar.messaging.queues.dispatching import Ask
from sidecar.messaging.queues.models import Claim, Delivery
from sidecar.messaging.queues.service import Queues

log = logging.getLogger(__name__)

# The ends of a delivery that are its agent's own doing. A last attempt that expires is "dead" too.
SETTLED = ("acked", "nacked", "dead", "suspended")
_CLOCK_DOUBT_SECONDS = 1.0  # how far `kernel.now()` may lag


# Called with {id, reason} when a delivery that the agent was sent ends without being settled.
OnLost = Callable[[dict[str, str]], None]


class Held:
    """A socket's, whose agent asks for each delivery."""

    takes_early_claims = True

    def __init__(self, kernel: Kernel, queues: Queues, on_lost: OnLost | None) -> None:
        # Each unsettled delivery, with a future that gets its outcome.
        self.unsettled: dict[str, asyncio.Future[str]] = {}
        self._on_lost = on_lost
        self._kernel = kernel
        self._queues = queues
        self._untied: set[str] = set()
        self._refill: set[str] = set()  # taken since the agent last settled one
        self._last_end = float("-inf")
        self._unsent: set[str] = set()

    @asynccontextmanager
    async def holding(self) -> AsyncIterator[None]:
        async with keep(self._kernel.background, self._renew, self._release):
            yield

    def accept(self, deliveries: list[Delivery], is_tied: bool = True) -> list[Delivery]:
        # With a very short ack_timeout, one may be over before its payload is here.
        deliveries = [it for it in deliveries if self._queues.handouts.claim(it.claim.id)]
        for delivery in deliveries:
            self.unsettled.setdefault(delivery.claim.id, asyncio.get_running_loop().create_future())
            (self._refill if is_tied else self._untied).add(delivery.claim.id)
        return deliveries

    def note_unsent(self, ids: Iterable[str]) -> None:
        self._unsent.update(self.unsettled.keys() & ids)

    def note_crash(self) -> None:
        """The agent did not hang up on purpose, so what it was sent last may be the cause."""
        self._refill.clear()

    def on_end(self, claim: Claim, outcome: str) -> None:
        was_sent = claim.id not in self._unsent
        for ids in (self._untied, self._refill, self._unsent):
            ids.discard(claim.id)
        ended = self.unsettled.pop(claim.id, None)
        if ended is None:
            return
        # "dead" and "unknown" do not say whether time ran out.
        is_overdue = claim.expires_at / 1000 < self._kernel.now() + _CLOCK_DOUBT_SECONDS
        has_expired = outcome == "expired" or (is_overdue and outcome in ("dead", "unknown"))
        if self._on_lost and was_sent and (has_expired or outcome not in SETTLED):
            self._on_lost({"id": claim.id, "reason": "expired" if has_expired else outcome})
        if outcome in SETTLED:
            self._refill, self._last_end = set(), time.monotonic()
        ended.set_result(outcome)
        self._after_end(claim.id, outcome, has_expired)

    def _after_end(self, delivery_id: str, outcome: str, has_expired: bool) -> None:
        pass

    async def _renew(self) -> None:
        await self._queues.handouts.tend(self.unsettled, hold_ms=milliseconds(timing.HOLD_SECONDS))

    async def _release(self) -> None:
        tied = self.unsettled.keys() - self._untied
        # An agent that settles and hangs up has not seen what was sent in answer to its settling.
        unseen = self._refill if time.monotonic() - self._last_end < timing.ACK_CROSSING_SECONDS else set()
        free = tied if self._kernel.draining else tied & (unseen | self._unsent)
        for ids, costs in ((free, False), (tied - free, True)):
            if ids:
                await self._queues.dispatcher.release(ids, "The agent's connection closed.", costs=costs)


class Tether(Held):
    """A stream's or a callback's, which the sidecar fills by itself."""

    takes_early_claims = False  # which would change how work spreads over released agents

    def __init__(self, kernel: Kernel, queues: Queues, subscription: str, on_lost: OnLost | None = None) -> None:
        super().__init__(kernel, queues, on_lost)
        self._subscription = subscription
        self._expired: set[str] = set()  # since the agent last showed life
        self._taking: asyncio.Timeout | None = None
        self._changed = asyncio.Event()

    @property
    def is_silent(self) -> bool:
        return bool(self._expired)

    @asynccontextmanager
    async def holding(self) -> AsyncIterator[None]:
        self._queues.handouts.on_heard.add(self._on_heard)
        try:
            async with super().holding():
                yield
        finally:
            self._queues.handouts.on_heard.discard(self._on_heard)

    async def changes_within(self, seconds: float) -> bool:
        """Wait for a delivery to end, or for a silent agent to show life."""
        self._changed.clear()
        return await happens_within(self._changed, seconds)

    async def take(self, most_unsettled: int, wait: float) -> list[Delivery]:
        """Wait for room, or else for deliveries to fill it. While the sidecar drains there is no room."""
        room = most_unsettled - len(self.unsettled)
        if room <= 0 or self._kernel.draining:
            await self.changes_within(wait)
            return []
        deliveries = self.accept(await self._take_until_an_expiry(room, wait))
        self.note_unsent(it.claim.id for it in deliveries)
        return deliveries

    async def _take_until_an_expiry(self, most: int, wait: float) -> list[Delivery]:
        """The expiry makes work ready, which this wait would otherwise be the first to take."""
        dispatcher, deliveries = self._queues.dispatcher, []
        with suppress(TimeoutError):
            async with asyncio.timeout(None) as taking:
                self._taking = taking
                try:
                    deliveries = await dispatcher.next(Ask(self._subscription, most, holder=self), wait)
                finally:
                    self._taking = None
        if deliveries and taking.when() is not None:
            give_back = partial(dispatcher.release, [it.claim.id for it in deliveries])
            self._kernel.background.errand(outlast_outages(give_back))
            return []
        return deliveries

    def begin_sending(self, delivery_id: str) -> "asyncio.Future[str] | None":
        """The future of its outcome, or None if it is over already. From now on, its loss costs an attempt."""
        self._unsent.discard(delivery_id)
        return self.unsettled.get(delivery_id)

    async def untie(self, delivery_id: str) -> None:
        """The agent has it for good: it stays claimed, and goes on taking up room, whatever happens to us."""
        if delivery_id in self.unsettled:
            self._untied.add(delivery_id)
            await self._queues.handouts.tend([delivery_id], untie=True)

    def end_silence(self) -> None:
        if self._expired:
            self._expired.clear()
            self._changed.set()

    def _on_heard(self, delivery_id: str) -> None:
        if delivery_id in self._expired or delivery_id in self.unsettled:
            self.end_silence()

    def _after_end(self, delivery_id: str, outcome: str, has_expired: bool) -> None:
        if has_expired:
            self._on_expiry(delivery_id)
        elif outcome in SETTLED:
            self.end_silence()
        self._changed.set()

    def _on_expiry(self, delivery_id: str) -> None:
        if not self._expired:
            log.warning("holding back deliveries: the agent let one expire", extra={"subscription": self._subscription})
        self._expired.add(delivery_id)
        if self._taking and not self._taking.expired():
            self._taking.reschedule(0)
