"""Reserving against caps, and charging what calls and tools have cost."""

import asyncio
import time
from collections.abc import Coroutine
from functools import partial
from typing import Any

import msgspec
from msgspec import Struct

from sidecar.api.policy.enforcer import Enforcer
from sidecar.core import timing
from sidecar.core.errors import OUTAGES, Draining, SidecarError
from sidecar.core.formats.durations import milliseconds
from sidecar.core.formats.limits import BATCH_ITEMS
from sidecar.core.kernel import Kernel
from sidecar.core.namespace import random_id
from sidecar.core.redis.script_protocol import Page, Script
from sidecar.core.redis.scripts import take_back
from sidecar.core.tasks.background import happens_within, outlast_outages
from sidecar.core.tasks.ticker import Tick
from sidecar.messaging.queues.models import TENANTS_FEATURE
from sidecar.messaging.regions.calls.service import Calls
from sidecar.messaging.regions.models import Kind
from sidecar.messaging.regions.procedures import Caller, Served
from sidecar.work.runs.reading import RunReader
from sidecar.work.spending import remote
from sidecar.work.spending.models import (
    TOOLS,
    CapNotice,
    Charge,
    CostCapBusy,
    CostCapReached,
    Owner,
    Payer,
    RemoteOwner,
    Reservation,
    ToolCost,
)
from sidecar.work.spending.waiting import CapWaiters
from sidecar.work.usage.models import MOST_DOLLARS, NANO, SPENDING, Dollars, Usage
from sidecar.work.usage.service import UsageService

_MOST = MOST_DOLLARS * NANO
_MOST_TOKENS = 10**12


class _Answer(Struct):
    owner: Owner | None = None
    is_held: bool = False
    busy: str | None = None  # the cap at which other reservations are in the way
    home: RemoteOwner | None = None
    refusal: remote.Refusal | None = None  # not the script's own, since its announcement must reach the log first


class _CapNews(Struct):
    notice: CapNotice
    regions: list[str]


# None of them `grows`: money that is spent must be counted also while Redis is full.
_RESERVE = Script("reserve_cost", _Answer)
_SETTLE = Script("settle_cost", bool)
_RENEW = Script("renew_reservations", Page[str])
_REPORT = Script("report_cost", bool)
_SET_CAP = Script[_CapNews | None]("set_run_cap", _CapNews | None)
_NOTE_HOME_CAP = Script("note_home_cap", bool)
_TEND = Script("tend_spending", bool)


class SpendingService:
    def __init__(self, kernel: Kernel, enforcer: Enforcer, usage: UsageService, runs: RunReader, calls: Calls) -> None:
        self.extensions = (
            Served(remote.RESERVE, self._reserve_for_region),
            Served(remote.TELL_CAP, self._note_cap),
            Kind("task_usage", "remote_usage", self._prepare_usage),
            Kind("cap", "home_caps", self._prepare_notice),
        )
        self._calls = calls
        self._kernel = kernel
        self._scripts = kernel.scripts
        self._enforcer = enforcer
        self._usage = usage
        self._runs = runs
        self._waiters = CapWaiters()
        self._open: set[str] = set()  # reservations that nobody has begun to settle
        self._held: set[str] = set()  # those that Redis is to keep
        self._confirmed: list[str] = []  # settlements that will not be repeated, so that Redis can forget them
        self._settling: set[asyncio.Task[object]] = set()
        self._renewing: asyncio.Task[object] | None = None
        kernel.signals.on("cap_room", self._waiters.on_room)
        kernel.signals.on("cap_changed", self._waiters.wake_all)
        kernel.on_drain.append(self._waiters.wake_all)

    async def reserve(
        self,
        payer: Payer,
        provider: str,
        model: str | None,
        estimate: int | None,
        wait: float,
        unless_replayed: tuple[str, str] | None = None,
    ) -> Reservation:
        """Find who pays, and set `estimate` aside under all their caps. A call of nobody's does not ask Redis.

        Raises `CostCapReached`, `CostCapBusy` after `wait`, or `UnpricedModel` for no estimate under a cap.
        `unless_replayed` is the digest and the id of a call whose `begin_call` was submitted just before. If that
        has found a recording, nothing is held or refused. So the two can travel in one batch.
        """
        reservation, payer = Reservation(random_id()), await self._allowed(payer)
        home = None
        if any(payer):
            await self._require()
            args = {
                "id": reservation.id,
                "payer": payer._asdict(),
                "provider": provider,
                "model": model or "",
                "estimate": estimate and min(estimate, _MOST + 1),
                "hold_ms": milliseconds(timing.HOLD_SECONDS),
                "replay": unless_replayed,
            }
            deadline = time.monotonic() + wait
            answer = await self._reserved(args, wait)
            if answer.refusal:
                raise CostCapReached(answer.refusal.detail, **answer.refusal.fields)
            reservation = Reservation(reservation.id, answer.owner, answer.is_held)
            if answer.home:
                most, left = min(estimate or 0, _MOST + 1), max(0, deadline - time.monotonic())
                home = remote.HomeReservation(reservation.id, answer.home, provider, model or "", most, left)
        self._open.add(reservation.id)
        if reservation.is_held:
            self._held.add(reservation.id)
            if not self._renewing or self._renewing.done():
                self._renewing = self._kernel.background.errand(self._renew())
        if home:
            await self._reserve_at_home(reservation, home, payer.delivery)
        return reservation

    async def _reserved(self, args: dict[str, Any], wait: float) -> _Answer:
        try:
            return await self._admitted(args, args["estimate"] or 0, wait)
        except (asyncio.CancelledError, *OUTAGES):
            self._kernel.background.errand(take_back(partial(self._send, {"id": args["id"]})))
            raise

    async def _reserve_at_home(self, own: Reservation, asked: remote.HomeReservation, delivery: str | None) -> None:
        """However `own` ends, a message then ends the reservation at home too. So a lost reply leaves nothing open."""
        region = asked.owner.region
        try:
            if refusal := (await self._calls.call(region, remote.RESERVE, asked)).refusal:
                args = {"region": region, "notice": refusal.notice, "delivery": delivery}
                await self._scripts.call(_NOTE_HOME_CAP, args)
                raise CostCapReached(refusal.detail, **refusal.fields)
        except BaseException:
            self._kernel.background.errand(self.release(own))
            raise

    async def _reserve_for_region(self, caller: Caller, asked: remote.HomeReservation) -> remote.HomeAnswer:
        """The script checks that the caller's region works that task."""
        await self._kernel.gate.require_open()
        if not await self._kernel.formats.has_been_used(SPENDING):
            return remote.HomeAnswer()
        args = {
            "id": remote.id_from(caller.region, asked.id),
            "payer": remote.as_from(caller.region, asked.owner),
            "provider": asked.provider,
            "model": asked.model,
            "estimate": asked.estimate,
            "hold_ms": remote.HOLD_MS,
        }
        return remote.HomeAnswer((await self._reserved(args, asked.wait)).refusal)

    async def _prepare_usage(self, region: str, body: bytes) -> object:
        bill = msgspec.msgpack.decode(body, type=remote.RemoteBill)
        bill.owner, bill.id = remote.as_from(region, bill.owner), bill.id and remote.id_from(region, bill.id)
        await self._require()
        return bill

    async def _prepare_notice(self, _region: str, body: bytes) -> object:
        notice = msgspec.msgpack.decode(body, type=CapNotice)
        await self._require()
        return notice

    async def _allowed(self, payer: Payer) -> Payer:
        """An agent that is bound to tenants spends only theirs. Work that it is given keeps its own tenant."""
        if payer.delivery or not self._enforcer.is_bound:
            return payer
        named = payer.tenant or (payer.run and (await self._runs.run(payer.run)).record.tenant) or None
        return payer._replace(tenant=str(await self._enforcer.tenant_for(named)))

    async def _require(self) -> None:
        await self._kernel.formats.require(TENANTS_FEATURE)  # which shows what tenants have spent
        await self._kernel.formats.require(SPENDING)

    async def _admitted(self, args: dict[str, Any], estimate: int, wait: float) -> _Answer:
        deadline = time.monotonic() + wait
        with self._waiters.joined(estimate) as waiter:
            while True:
                before, answer = waiter.cap, _Answer()
                waiter.ask()
                wait_ms = max(0, milliseconds(deadline - time.monotonic()))
                try:
                    answer = await self._scripts.call(_RESERVE, args | {"wait_ms": wait_ms})
                finally:
                    if not answer.is_held and answer.busy != before:
                        self._waiters.wake_first(before)
                if not answer.busy:
                    return answer
                if not wait_ms:
                    raise CostCapBusy
                if self._kernel.draining:
                    raise Draining
                waiter.wait_at(answer.busy)
                await happens_within(waiter.woken, deadline - time.monotonic())

    async def _renew(self) -> None:
        while self._held:
            await asyncio.sleep(timing.HOLD_RENEW_SECONDS)
            await outlast_outages(self._renew_once)

    async def _renew_once(self) -> None:
        if self._held:
            await self._scripts.collect(_RENEW, {"ids": list(self._held), "hold_ms": milliseconds(timing.HOLD_SECONDS)})

    async def settle(self, payer: Reservation | Payer, provider: str, model: str | None, charge: Charge) -> None:
        """Charge a call that was sent. Only the first settlement or release of a reservation counts.

        It returns once Redis has it, however long that is away. It goes on if its caller is cancelled.
        """
        read, written = (min(max(count, 0), _MOST_TOKENS) for count in (charge.input_tokens, charge.output_tokens))
        usage = Usage(min(max(charge.cost or 0, 0), _MOST), 1, read, written, unpriced_calls=int(charge.cost is None))
        await self._end(payer, provider, model, usage)

    async def replayed(self, payer: Reservation | Payer, provider: str, model: str | None, saved: int | None) -> None:
        """As `settle`, for a call that was answered from a recording."""
        await self._end(payer, provider, model, Usage(replayed_calls=1, saved=min(saved or 0, _MOST)))

    async def release(self, reservation: Reservation) -> None:
        """As `settle`, for a call that has cost nothing and is not counted."""
        await self._end(reservation, "", None, None)

    async def _end(self, payer: Reservation | Payer, provider: str, model: str | None, usage: Usage | None) -> None:
        args: dict[str, Any] = {"provider": provider, "model": model or "", "usage": usage}
        if isinstance(payer, Payer):
            is_owned, args["id"], args["payer"] = any(payer), random_id(), payer._asdict()
        elif payer.id in self._open:
            self._open.remove(payer.id)
            is_owned, args["id"], args["owner"] = payer.owner is not None, payer.id, payer.owner
        else:
            return
        if usage and not is_owned:
            self._usage.count(provider, model or "", usage)
        elif usage or args["id"] in self._held:
            await self._despite_cancel(self._store(args))

    async def _despite_cancel(self, work: Coroutine[Any, Any, None]) -> None:
        task = self._kernel.background.errand(work)
        self._settling.add(task)
        task.add_done_callback(self._settling.discard)
        await asyncio.wait([task])

    async def _store(self, args: dict[str, Any]) -> None:
        args["confirmed"], self._confirmed = self._confirmed[:BATCH_ITEMS], self._confirmed[BATCH_ITEMS:]
        try:
            await outlast_outages(partial(self._send, args))
        finally:
            self._held.discard(args["id"])
        self._confirmed.append(args["id"])

    async def _send(self, args: dict[str, Any]) -> bool:
        await self._require()
        return await self._scripts.call(_SETTLE, args | {"keep_ms": self._usage.keep_ms})

    async def report(self, delivery: str, cost: ToolCost, receipt: str | None) -> None:
        await self._require()
        row = {"provider": TOOLS, "model": str(cost.label or ""), "usage": Usage(cost.usd.nanos)}
        await self._scripts.call(_REPORT, {"delivery": delivery, "keep_ms": self._usage.keep_ms, **row}, receipt)

    async def set_cap(self, run_id: str, cap: Dollars, receipt: str | None) -> list[str]:
        """Returns the regions that may still be spending without it. Their links will tell them."""
        await self._runs.run(run_id)  # a 404 must not move the namespace to format 2
        await self._kernel.formats.require(SPENDING)
        if not (news := await self._scripts.call(_SET_CAP, {"id": run_id, "max_cost": cap.nanos}, receipt)):
            return []
        answers = await asyncio.gather(*(self._tell_cap(it, news.notice) for it in news.regions))
        return [region for region, has_it in zip(news.regions, answers, strict=True) if not has_it]

    async def _tell_cap(self, region: str, notice: CapNotice) -> bool:
        try:
            return await self._calls.call(region, remote.TELL_CAP, notice)
        except SidecarError:
            return False

    async def _note_cap(self, caller: Caller, notice: CapNotice) -> bool:
        await self._kernel.gate.require_open()
        await self._require()
        return await self._scripts.call(_NOTE_HOME_CAP, {"region": caller.region, "notice": notice})

    async def on_timer(self, name: str) -> None:
        await self._kernel.gate.require_open()
        while await self._scripts.call(_TEND, {"name": name, "keep_ms": self._usage.keep_ms}):
            pass

    async def on_tick(self, _tick: Tick) -> None:
        self._waiters.wake_all()  # a signal may be lost

    async def finish(self) -> None:
        if self._settling:
            await asyncio.wait(self._settling, timeout=timing.BACKEND_DEADLINE_SECONDS)
