"""Taking a step: begin it or find it, then answer, wait or suspend."""

import asyncio
from typing import Any

from sidecar.core.errors import SidecarError
from sidecar.core.formats.documents import Fields
from sidecar.core.formats.durations import milliseconds
from sidecar.core.kernel import Kernel
from sidecar.messaging.queues.admitting import Admitter
from sidecar.messaging.queues.losses import Losses
from sidecar.work.steps import store
from sidecar.work.steps.looks import Looker
from sidecar.work.steps.models import NAME, Look, Taken
from sidecar.work.steps.starts import Starts, read_waiting


class StepService:
    def __init__(self, kernel: Kernel, starts: Starts, looker: Looker, losses: Losses, admitter: Admitter) -> None:
        self._kernel = kernel
        self._scripts = kernel.scripts
        self._starts = starts
        self._looker = looker
        self._losses = losses
        self._admitter = admitter

    async def take(self, delivery_id: str, name: str, fields: Fields, receipt: str | None) -> Taken:
        """The step once it has ended, or else with the work suspended or left to go on."""
        waiting = read_waiting(fields)
        at_last = "suspend" if waiting.suspend else None
        args: dict[str, Any] = {"id": delivery_id, "name": name, "then_do": "watch" if waiting.wait else at_last}
        # A receipt must hold the result, since a repeat may come with another body.
        taken = await self._begin(args | {"has_result": not receipt}, fields, receipt)
        args |= {"has_begun": not taken.replayed, "has_waited": True}
        while taken.look:
            taken = await self._look_and_take(taken.look, args, receipt)
        if taken.member:
            args["has_looked"] = True
            ended = await self._wait_in_place(args, taken.member, waiting.wait, receipt)
            taken = ended or await self._scripts.call(store.TAKE, args | {"then_do": at_last}, receipt)
        return taken

    async def _begin(self, args: dict[str, Any], fields: Fields, receipt: str | None) -> Taken:
        """The body of a step that exists is not read, so a fault in it counts only if the step turns out to be new."""
        start, fault = None, None
        try:
            request = await self._starts.read(args["name"], fields)
            start = request.start
        except SidecarError as error:
            if not await self._kernel.formats.has_been_used(NAME):
                raise
            fault = error
        await self._kernel.formats.require(NAME)
        named = None if fault else request.named
        taken = await self._scripts.call(store.TAKE, {**args, "start": start, "named": named}, receipt)
        if not taken.missing:
            return taken
        if fault:
            raise fault
        start = await self._starts.complete(request, taken.missing)
        return await self._scripts.call(store.TAKE, {**args, "start": start}, receipt)

    async def _look_and_take(self, look: Look, args: dict[str, Any], receipt: str | None) -> Taken:
        report, call = await self._looker.make(look), self._scripts.call
        if look.step.due and look.step.due <= milliseconds(self._kernel.now()):
            await call(store.END_LOOK, report)
            await self.on_timer("")  # spares the work a suspension
            return await call(store.TAKE, args, receipt)
        # Scripts run in the order of their calls, so the two can share a round trip.
        return (await asyncio.gather(call(store.END_LOOK, report), call(store.TAKE, args, receipt)))[1]

    async def _wait_in_place(self, args: dict[str, Any], member: str, wait: float, receipt: str | None) -> Taken | None:
        async def if_ended() -> Taken | None:
            await self._kernel.gate.require_redis()
            taken = await self._scripts.call(store.TAKE, args, receipt)
            return None if taken.member else taken

        async def wake_on_loss() -> None:
            await self._losses.until_lost(args["id"])
            self._kernel.waiters.wake_all(topic)

        topic, errand = f"step:{member}", self._kernel.background.errand
        watching = errand(wake_on_loss())
        try:
            await self._scripts.call(store.HOLD, {"id": args["id"], "wait_ms": milliseconds(wait)})
            return await self._kernel.waiters.until(topic, if_ended, wait)
        finally:
            watching.cancel()
            errand(self._scripts.call(store.HOLD, {"id": args["id"]}))

    async def on_timer(self, _: str) -> None:
        args: dict[str, object] = {}
        while (tended := await self._scripts.call(store.TEND, args)).has_more:
            if tended.watermark is not None:
                args = {"admitted": {"at": tended.at, "through": await self._admitter.catch_up(tended.watermark)}}
