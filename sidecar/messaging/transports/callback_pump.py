"""Takes one subscription's deliveries, POSTs them to its callback and settles them by the answer."""

import asyncio
from contextlib import suppress
from functools import partial

import aiohttp

from sidecar.api.http import outbound
from sidecar.core import timing
from sidecar.core.errors import BackendUnavailable, NotFound, SidecarError
from sidecar.core.formats.documents import Fields
from sidecar.core.formats.limits import WAIT_SECONDS
from sidecar.core.kernel import Kernel
from sidecar.core.tasks.background import outlast_outages, pauses
from sidecar.messaging.queues.models import Delivery, DeliveryLost, Nack, Outcome
from sidecar.messaging.queues.service import Queues
from sidecar.messaging.transports.callback_post import BROKEN, Call, Target, is_hung
from sidecar.messaging.transports.tether import SETTLED, Tether

_CONNECT_SECONDS = 5
_OUTAGE_PAUSE_SECONDS = 0.5
# An agent that settles through the API while it is being called gets this long to answer the call too.
_ANSWER_GRACE_SECONDS = 5


class Pump:
    def __init__(self, kernel: Kernel, queues: Queues, name: str, callback: Target, call: Call) -> None:
        self._kernel = kernel
        self._call = call
        self._settler = queues.settler
        self._tether = Tether(kernel, queues, name)
        self._callback: Target | None = callback
        self._interruption: asyncio.Timeout | None = None
        self._calls: set[asyncio.Task[None]] = set()
        self._busy_pauses = pauses()
        self._busy_until = 0.0
        self._trials = 0  # made since the agent fell silent

    def redirect(self, callback: Target | None) -> None:
        """Calls that are open go on as they are."""
        if callback != self._callback:
            self._callback = callback
            self._tether.end_silence()
            if self._interruption and not self._interruption.expired():
                self._interruption.reschedule(0)

    def abandon(self) -> None:
        self.redirect(None)
        for call in self._calls:
            call.cancel()

    async def run(self) -> None:
        # No total timeout: a call may last as long as its delivery. No kept connections: one that the agent has just
        # closed would look like a failed attempt.
        timeout = aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_SECONDS)
        connector = outbound.connector(limit=0, force_close=True)
        session = aiohttp.ClientSession(timeout=timeout, connector=connector, cookie_jar=aiohttp.DummyCookieJar())
        async with session, self._tether.holding(), asyncio.TaskGroup() as group:
            while (callback := self._callback) and not self._kernel.draining:
                for delivery in await self._take(session, callback):
                    call = group.create_task(self._deliver(session, callback, delivery))
                    self._calls.add(call)
                    call.add_done_callback(self._calls.discard)

    async def _take(self, session: aiohttp.ClientSession, callback: Target) -> list[Delivery]:
        try:
            async with asyncio.timeout(None) as self._interruption:
                # Otherwise an agent that is down would be offered its whole backlog, again and again.
                if (pause := self._busy_until - asyncio.get_running_loop().time()) > 0:
                    await asyncio.sleep(pause)
                if self._tether.is_silent:
                    return await self._take_trial(session, callback)
                self._trials = 0
                return await self._tether.take(callback.concurrency, WAIT_SECONDS)
        except TimeoutError:
            pass
        except SidecarError:
            await asyncio.sleep(_OUTAGE_PAUSE_SECONDS)
        finally:
            self._interruption = None
        return []

    async def _take_trial(self, session: aiohttp.ClientSession, callback: Target) -> list[Delivery]:
        """A callback cannot connect again, so one delivery at a time finds out whether its agent is back.

        A trial costs an attempt, or an event that hangs its agent would never become a dead letter.
        """
        first, longest = timing.SILENT_CALLBACK_SECONDS
        pause = min(first * 2 ** min(self._trials, 30), longest)
        if await self._tether.changes_within(pause) or self._tether.unsettled or await is_hung(session, callback):
            return []
        deliveries = await self._tether.take(1, WAIT_SECONDS)
        self._trials += len(deliveries)
        return deliveries

    async def _deliver(self, session: aiohttp.ClientSession, callback: Target, delivery: Delivery) -> None:
        ended = self._tether.begin_sending(delivery.claim.id)
        if ended is None:
            return
        loop = asyncio.get_running_loop()
        with suppress(TimeoutError):
            async with asyncio.timeout(None) as limit:

                def give_up(outcome: "asyncio.Future[str]") -> None:
                    is_settled = outcome.result() in SETTLED
                    with suppress(RuntimeError):  # the call has just ended by itself
                        limit.reschedule(loop.time() + (_ANSWER_GRACE_SECONDS if is_settled else 0))

                ended.add_done_callback(give_up)
                verdict = await self._call(session, callback, delivery)
            ended.remove_done_callback(give_up)
            if isinstance(verdict, Nack) and verdict.outcome is Outcome.BUSY:
                self._busy_until = loop.time() + next(self._busy_pauses)
            else:
                self._busy_pauses = pauses()
            await outlast_outages(partial(self._settle, delivery.claim.id, verdict))

    async def _settle(self, delivery_id: str, verdict: Fields | Nack | None) -> None:
        try:
            if verdict is None:
                await self._tether.untie(delivery_id)
            elif isinstance(verdict, Nack):
                if self._kernel.draining and verdict.error == BROKEN:
                    verdict = Nack(error=verdict.error, outcome=Outcome.BUSY)
                await self._settler.nack(delivery_id, verdict)
            else:
                await self._settler.ack(delivery_id, verdict)
        except BackendUnavailable:
            raise
        except (DeliveryLost, NotFound):
            pass
        except SidecarError as refusal:
            await self._settle(delivery_id, Nack(error=f"The callback's ack was refused. {refusal.detail}"))
