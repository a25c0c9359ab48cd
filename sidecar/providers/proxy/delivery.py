"""One call's dealings with the delivery that it is under."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import NamedTuple

import msgspec

from sidecar.core.formats.durations import milliseconds
from sidecar.core.formats.fields import Timeout
from sidecar.core.kernel import Kernel
from sidecar.core.log.blobs import NOBODY
from sidecar.core.namespace import random_id
from sidecar.core.tasks.background import outlast_outages
from sidecar.core.tracing.tracer import Tracer
from sidecar.messaging.queues.handouts import Handouts
from sidecar.messaging.queues.losses import Losses
from sidecar.messaging.queues.models import DeliveryLost, Extend
from sidecar.messaging.queues.settling import Settler
from sidecar.providers.proxy.recording import Recording
from sidecar.work.steps import calls
from sidecar.work.steps.calls import About, Entry
from sidecar.work.steps.models import NAME

log = logging.getLogger(__name__)

# A call that is over by then costs no watch.
_UNWATCHED_SECONDS = 0.1
_SHORTEST_TTL_SECONDS = 1.0
_TRYING_SECONDS = 600


class Deliveries(NamedTuple):
    kernel: Kernel
    settler: Settler
    losses: Losses
    handouts: Handouts
    tracer: Tracer | None


class UnderDelivery:
    def __init__(self, deliveries: Deliveries, delivery_id: str, step: str | None) -> None:
        self.step = step
        self.blobs = deliveries.kernel.blobs
        self._owner = NOBODY
        self.recording: asyncio.Task[object] | None = None
        self.fault: str | None = "backend_unavailable"  # why the reply is not recorded; None once it is
        self.traceparent: str | None = None  # names the delivery's span, after `begin` and with traces on
        self._kernel, self._settler, self._losses, self._handouts, self._tracer = deliveries
        self._scripts = self._kernel.scripts
        self.id = delivery_id
        self.call = random_id()[:16]
        self._digest: str | None = None
        self._started_at = 0
        self._renew_at, self._ttl = 0.0, _SHORTEST_TTL_SECONDS
        self._scope = asyncio.timeout(None)
        self._watchers: list[asyncio.Task[object]] = []

    @property
    def is_fresh(self) -> bool:
        """Whether its work is known to have had no recording when it was dispatched."""
        claim = self._handouts.claim(self.id)
        return claim is not None and not claim.work

    @asynccontextmanager
    async def held(self) -> AsyncIterator[None]:
        """The delivery does not expire inside this, and its loss interrupts it with `DeliveryLost`."""
        await self._settler.require_settleable(self.id)
        await self._kernel.formats.require(NAME)
        alarm = asyncio.get_running_loop().call_later(_UNWATCHED_SECONDS, self._watch)
        try:
            async with self._scope:
                yield
        except TimeoutError:
            if self._scope.expired():
                raise DeliveryLost from None
            raise
        finally:
            alarm.cancel()
            for watcher in self._watchers:
                watcher.cancel()

    async def begin(self, digest: str | None = None, about: About | None = None) -> Entry | None:
        """The recording that answers this call, if there is one."""
        self._digest, self._started_at = digest, milliseconds(self._kernel.now())
        return await self._ask(digest, about)

    async def _ask(self, digest: str | None = None, about: About | None = None) -> Entry | None:
        args = {"id": self.id, "call": self.call, "digest": digest, "about": about}
        begun = await self._scripts.call(calls.BEGIN, args)
        self._owner = begun.owner
        if self._tracer:
            self.traceparent = self._tracer.beneath(begun.traceparent, self.id).own.traceparent
        loop, left = asyncio.get_running_loop(), begun.left_ms / 1000
        self._renew_at, self._ttl = loop.time() + left / 2, max(begun.ttl_ms / 1000, _SHORTEST_TTL_SECONDS)
        if left < _SHORTEST_TTL_SECONDS / 2:
            await self._renew()
        return begun.entry

    async def put_blob(self, data: bytes) -> str:
        return await self.blobs.put(data, self._owner)

    def _watch(self) -> None:
        self._watchers = [self._kernel.background.errand(it) for it in (self._keep_claimed(), self._await_loss())]

    async def _renew(self) -> None:
        await self._settler.extend(self.id, Extend(ttl=Timeout(self._ttl)), never_shorten=True)
        self._renew_at = asyncio.get_running_loop().time() + self._ttl / 3

    async def _keep_claimed(self) -> None:
        with suppress(DeliveryLost):
            if not self._renew_at:  # the request's body is still arriving
                await outlast_outages(self._ask)
            while True:
                await asyncio.sleep(self._renew_at - asyncio.get_running_loop().time())
                await outlast_outages(self._renew)
        self._interrupt()

    async def _await_loss(self) -> None:
        await self._losses.until_lost(self.id)
        self._interrupt()

    def _interrupt(self) -> None:
        if not self._scope.expired():
            self._scope.reschedule(0)

    def record(self, about: About, status: int, reply: Recording, cost: int | None) -> "asyncio.Task[object]":
        """It goes on if the caller leaves, or is answered because a backend is away."""
        self.recording = self.recording or self._kernel.background.errand(self._record(about, status, reply, cost))
        return self.recording

    async def _record(self, about: About, status: int, reply: Recording, cost: int | None) -> None:
        assert self._digest
        blobs = await reply.close(_TRYING_SECONDS)
        entry = Entry(
            **msgspec.structs.asdict(about),
            call=self.call,
            digest=self._digest,
            state="recorded" if blobs else "not_recorded",
            reason=reply.fault,
            status=status,
            size=reply.size,
            blobs=blobs,
            cost=cost,
            started_at=self._started_at,
        )
        args = {"id": self.id, "entry": entry, "is_repeat": False}

        async def attempt() -> bool:
            try:
                return await self._scripts.call(calls.RECORD, args)
            finally:
                args["is_repeat"] = True

        self.fault = reply.fault or self.fault
        try:
            async with asyncio.timeout(_TRYING_SECONDS):
                self.fault = reply.fault if await outlast_outages(attempt) else "too_many"
        except DeliveryLost:
            self.fault = "delivery_lost"
        except TimeoutError:
            pass
        self._kernel.meter.count("proxy_recordings", about.provider, self.fault or "recorded")
        if self.fault:
            details = {"provider": about.provider, "delivery": self.id[:8], "reason": self.fault}
            log.warning("a reply was not recorded, and a later attempt will pay for it again", extra=details)

    async def forget(self) -> None:
        """For a recording whose body NATS has lost."""
        log.warning("a recorded reply is lost, so its call is sent again", extra={"delivery": self.id[:8]})
        await self._return(is_lost=True)

    def give_back(self) -> None:
        """The caller did not get the end of its reply. If that has a recording, its next try is to get that."""

        async def once_recorded() -> None:
            if self.recording:
                await asyncio.wait([self.recording])
            with suppress(TimeoutError):
                async with asyncio.timeout(_TRYING_SECONDS):
                    await outlast_outages(partial(self._return, is_lost=False))

        if self._digest:
            self._kernel.background.errand(once_recorded())

    async def _return(self, is_lost: bool) -> None:
        args = {"id": self.id, "call": self.call, "digest": self._digest, "is_lost": is_lost}
        await self._scripts.call(calls.RETURN, args)
