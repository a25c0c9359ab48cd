"""Handing deliveries out: claim in Redis, then fetch the payloads."""

import asyncio
import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from sidecar.core import timing
from sidecar.core.errors import Draining, NotFound
from sidecar.core.formats.durations import milliseconds
from sidecar.core.formats.limits import PAGE_BYTES
from sidecar.core.kernel import Kernel
from sidecar.core.namespace import random_id
from sidecar.core.redis.script_protocol import Result
from sidecar.core.redis.scripts import take_back
from sidecar.core.tasks.background import outlast_outages
from sidecar.messaging.queues import store
from sidecar.messaging.queues.early_claims import EarlyClaims, Taker
from sidecar.messaging.queues.extensions import DeliveryView
from sidecar.messaging.queues.handouts import Handouts, Holder
from sidecar.messaging.queues.models import Claim, Delivery, DeliveryLost

_CLAIMS_PER_SCRIPT = 100
_AGAIN = "claim_again"  # the script has used its time to set capped work aside, or has not followed its ack


class Ask(NamedTuple):
    """A request for up to `most` deliveries."""

    subscription: str
    most: int
    receipt: str | None = None
    ttl: float | None = None  # in place of the subscription's ack_timeout
    # It hears of the deliveries' ends. Without a `ttl`, they last only while it holds them.
    holder: Holder | None = None


@dataclass(slots=True)
class PlainAck:
    """An ack with a `result` at most, which the first claim after it takes along, so that both are in one batch."""

    id: str
    receipt: str | None
    args: Mapping[str, object]  # of its script
    is_sent: bool = False
    reply: dict[str, Any] | None = None


def topic_of(subscription: str) -> str:
    return f"queue:{subscription}"


class Dispatcher:
    def __init__(self, kernel: Kernel, handouts: Handouts, views: Sequence[DeliveryView]) -> None:
        self._kernel = kernel
        self._handouts = handouts
        self._views = views
        self._early = EarlyClaims(kernel, self.release)
        kernel.scripts.remedies[_AGAIN] = lambda _: asyncio.sleep(0)

    def subscription_of(self, delivery_id: str) -> str | None:
        """Known if this sidecar has handed it out, and could claim now."""
        claim = self._handouts.claim(delivery_id)
        return claim.subscription if claim and self._kernel.gate.reason is None else None

    async def next(self, ask: Ask, wait: float, ack: PlainAck | None = None) -> list[Delivery]:
        if self._kernel.draining:
            raise Draining
        if wait > 0 and ask.holder and ask.holder.takes_early_claims and not (ask.ttl or ask.receipt):
            with self._early.waiting(ask.subscription, wait) as taker:
                attempt = partial(self._try, ask, taker=taker, ack=ack)
                return await self._kernel.waiters.until(topic_of(ask.subscription), attempt, wait, taker)
        attempt = partial(self._try, ask, ack=ack)
        deliveries = await self._kernel.waiters.until(topic_of(ask.subscription), attempt, wait)
        if ask.receipt and not deliveries:
            return await self._try(ask, final=True)
        return deliveries

    async def _try(
        self, ask: Ask, final: bool = False, taker: Taker | None = None, ack: PlainAck | None = None
    ) -> list[Delivery]:
        await self._kernel.gate.require_open()
        if self._kernel.draining:
            return []
        if ack and ack.is_sent:
            ack = None
        if taker and not ack and (claim := taker.claim):
            taker.claim = None
            return await self._take_over(claim, ask)
        name, count, receipt, ttl, holder = ask
        seed = random_id()
        args = {"name": name, "max": min(count, _CLAIMS_PER_SCRIPT), "max_bytes": PAGE_BYTES, "seed": seed}
        if final:
            args["final"] = True
        if ttl:
            args["ttl_ms"] = milliseconds(ttl)
        elif holder:
            args["hold_ms"] = milliseconds(timing.HOLD_SECONDS)
        if taker:
            args["wait_ms"] = milliseconds(taker.wait) + 1
        if ack:
            acked = self._kernel.scripts.submit(store.ACK, ack.args, ack.receipt)
            ack.is_sent = True
        reply = self._kernel.scripts.submit(store.CLAIM, {**args, "after": ack.id} if ack else args, receipt)
        try:
            if ack:
                await self._finish_ack(ack, await acked)
            if (result := await reply).refusal and result.refusal.code == _AGAIN:
                claims = await self._kernel.scripts.call(store.CLAIM, args, receipt)
            else:
                claims = await self._kernel.scripts.finish(store.CLAIM, result)
            for claim in claims:
                self._handouts.add(claim, holder)
            if len(claims) == _CLAIMS_PER_SCRIPT:
                await self._claim_more(ask, args, claims)
            if taker and not claims:
                self._early.registered.add(name)
            return await self._fetch(claims) if claims else []
        except NotFound:
            raise
        except BaseException:
            reply.cancel()
            if taker:
                self._early.registered.add(name)
            # The reply was lost, the fetch failed or the caller left: whatever was claimed never reached an agent.
            ids = [hashlib.sha1(f"{seed}{number}".encode()).hexdigest()[:32] for number in range(1, count + 1)]
            self._kernel.background.errand(take_back(partial(self.release, ids, receipt=receipt)))
            raise

    async def _finish_ack(self, ack: PlainAck, result: Result) -> None:
        scripts = self._kernel.scripts
        if result.refusal and result.refusal.code in scripts.remedies:
            ack.reply = await scripts.call(store.ACK, ack.args, ack.receipt)
        else:
            ack.reply = await scripts.finish(store.ACK, result)

    async def _take_over(self, claim: Claim, ask: Ask) -> list[Delivery]:
        self._handouts.add(claim, ask.holder)
        try:
            return await self._fetch([claim])
        except BaseException:
            self._kernel.background.errand(outlast_outages(partial(self.release, [claim.id])))
            raise

    async def _claim_more(self, ask: Ask, args: Mapping[str, object], claims: list[Claim]) -> None:
        """Add to a full first page of claims."""
        while len(claims) < ask.most and (room := PAGE_BYTES - sum(claim.size for claim in claims)) > 0:
            most = min(ask.most - len(claims), _CLAIMS_PER_SCRIPT)
            # Named after the first claim, so that it lapses when the first page's receipt is withdrawn.
            receipt = ask.receipt and f"{ask.receipt}.{claims[0].id}.{len(claims)}"
            rest = {"max": most, "max_bytes": room, "taken": len(claims), "final": True}
            page = await self._kernel.scripts.call(store.CLAIM, {**args, **rest}, receipt)
            for claim in page:
                self._handouts.add(claim, ask.holder)
            claims += page
            if len(page) < most:
                return

    async def _fetch(self, claims: list[Claim]) -> list[Delivery]:
        bodies = await self._kernel.log.payloads([(claim.sequence, claim.key) for claim in claims])
        deliveries = [Delivery(claim, body) for claim, body in zip(claims, bodies, strict=True) if body is not None]
        if len(deliveries) < len(claims):
            await self._kernel.gate.recheck()  # one event gone is a dead letter; a cut log closes the namespace
            gone = [claim.id for claim, body in zip(claims, bodies, strict=True) if body is None]
            await self.release(gone, "The log no longer has this event.", give_up=True)
        for view in self._views:
            if view.fields_for is None:
                continue
            # A task's view asks Redis, and calls that are made together travel together.
            if len(deliveries) > 1 and any(claim.generation for claim in claims):
                added = await asyncio.gather(*map(view.fields_for, deliveries))
            else:
                added = [await view.fields_for(delivery) for delivery in deliveries]
            for delivery, fields in zip(deliveries, added, strict=True):
                delivery.extra |= fields
        return deliveries

    async def read_again(self, delivery_id: str) -> Delivery:
        """A delivery that is still claimed, for a holder that could not take in all of it at once."""
        await self._kernel.gate.require_open()
        claim = await self._kernel.scripts.call(store.FIND_DELIVERY, {"id": delivery_id})
        if claim and (deliveries := await self._fetch([claim])):
            return deliveries[0]
        raise DeliveryLost

    async def release(self, ids: Iterable[str], error: str | None = None, **options: object) -> int:
        """Give deliveries back on the agent's behalf; see `release.lua`."""
        return len(await self._kernel.scripts.collect(store.RELEASE, {"ids": list(ids), "error": error, **options}))

    async def on_timer(self, name: str) -> None:
        await self._kernel.scripts.call(store.SWEEP_QUEUE, {"name": name})

    async def claimed(
        self, subscription: str | None, run: str | None, after: int, limit: int
    ) -> tuple[list[Claim], int | None]:
        """A page of who holds what, and the cursor to go on from."""
        claims: list[Claim] = []
        cursor: int | None = after
        while cursor is not None and len(claims) < limit:
            args = {"subscription": subscription, "run": run, "after": cursor, "limit": limit - len(claims)}
            page = await self._kernel.scripts.call(store.LIST_DELIVERIES, args)
            claims, cursor = claims + page.claims, page.cursor
        return claims, cursor
