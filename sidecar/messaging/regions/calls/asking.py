"""The caller's side of a call."""

import asyncio
import time
from contextlib import suppress
from functools import partial

from msgspec import Raw

from sidecar.api.call import Undo
from sidecar.core.errors import BackendUnavailable, Draining
from sidecar.core.kernel import Kernel
from sidecar.core.nats.link import NatsLink
from sidecar.core.tasks.background import pauses
from sidecar.messaging.regions.calls.wire import UNDO_SECONDS, Reply, Request, encode, fitting
from sidecar.messaging.regions.procedures import read_answer


class NobodyServes(BackendUnavailable):
    """NATS has no subscriber for the call, so nothing has run."""


class Asker:
    """Asks under one prefix. `nobody` is the reason to give if no sidecar listens there."""

    def __init__(self, kernel: Kernel, link: NatsLink, prefix: str, nobody: str) -> None:
        self._kernel = kernel
        self._link = link
        self._prefix = prefix
        self._nobody = nobody

    async def ask(self, request: Request) -> tuple[Raw, Undo | None]:
        abandon = partial(self._abandon, request.id)
        message = fitting(encode(request), self._link.max_payload)
        is_in_doubt = not self._link.fault
        try:
            reply = await self._exchange(request.to, "begin", message)
            is_in_doubt = is_in_doubt and reply is not None
            while reply and reply.pending_at:
                if self._kernel.draining:
                    raise Draining
                reply = await self._exchange(request.to, f"poll.{reply.pending_at}", request.id.encode())
            if reply is None:
                gone = "The sidecar that had the call there has gone. The outcome is unknown; repeat the call."
                kind = BackendUnavailable if is_in_doubt else NobodyServes
                raise kind(_out_of_reach(request.to, gone if is_in_doubt else self._nobody))
        except BaseException:
            if is_in_doubt:
                self._kernel.background.errand(abandon())
            raise
        if reply.problem:
            raise reply.problem.error()
        return reply.result, abandon if reply.can_undo else None

    async def _exchange(self, region: str, verb: str, message: bytes) -> Reply | None:
        try:
            answer = await self._link.request(f"{self._prefix}.{verb}", message)
        except BackendUnavailable as outage:
            raise BackendUnavailable(_out_of_reach(region, outage.detail)) from outage
        return read_answer(region, answer.data, Reply) if answer.data else None  # "no responders" has no body

    async def _abandon(self, call_id: str) -> None:
        give_up_at, waits = time.monotonic() + UNDO_SECONDS, pauses()
        while time.monotonic() < give_up_at:
            with suppress(BackendUnavailable):
                if (await self._link.request(f"{self._prefix}.abandon", call_id.encode())).data:
                    return
            await asyncio.sleep(next(waits))


def _out_of_reach(region: str, reason: str) -> str:
    return f"The region {region} is out of reach. {reason}"
