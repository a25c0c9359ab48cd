"""Ack, nack and extend. They need Redis alone, unless there are events to announce."""

import asyncio
import random
import re
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any

from sidecar.api.policy.enforcer import Enforcer
from sidecar.api.policy.rights import Need
from sidecar.core.errors import BackendUnavailable, InvalidRequest, NotFound, SidecarError, TooLarge
from sidecar.core.formats.documents import NULL, Fields, check_size
from sidecar.core.formats.durations import milliseconds
from sidecar.core.formats.names import shown, unknown
from sidecar.core.kernel import Kernel
from sidecar.messaging.queues import store
from sidecar.messaging.queues.extensions import Ack, AckPart
from sidecar.messaging.queues.handouts import Handouts
from sidecar.messaging.queues.models import SUBSCRIPTIONS, Extend, Forget, Nack, Outcome

_DELIVERY_ID = re.compile(r"[0-9a-f]{32}")
ERROR_CHARACTERS = 4096
_PROGRESS_BYTES = 4096
# The fields of an ack whose parts need no more rights, and have no `around` or `after`.
PLAIN_FIELDS = frozenset(["result"])

Reply = dict[str, Any]


def _ack_args(delivery_id: str, prepared: list[tuple[AckPart, object]] | None) -> dict[str, object]:
    values = None if prepared is None else [{"module": part.lua_module, "value": it} for part, it in prepared]
    return {"id": delivery_id, "parts": values}


class Settler:
    def __init__(self, kernel: Kernel, enforcer: Enforcer, handouts: Handouts, parts: Sequence[AckPart]) -> None:
        self._enforcer = enforcer
        self._kernel = kernel
        self._gate = kernel.gate
        self._scripts = kernel.scripts
        self._handouts = handouts
        self._parts = parts

    def link_parts(self) -> None:
        """Check that each part's module exists, and have a part require the format that its feature needs."""
        self._parts = [self._linked(part) for part in self._parts]

    def _linked(self, part: AckPart) -> AckPart:
        feature = self._kernel.lua.check_module(part.lua_module, f"the ack's field {part.field}")
        return part._replace(prepare=self._kernel.formats.guard(feature, part.prepare))

    async def needs_for(self, delivery_id: str) -> list[Need]:
        """The right to settle it. None is needed if no call with this id can have an effect."""
        if claim := self._handouts.claim(delivery_id):
            return [SUBSCRIPTIONS(claim.subscription)]
        await self._gate.require_redis()
        subscription = await self._scripts.call(store.SUBSCRIPTION_OF, {"id": delivery_id})
        return [SUBSCRIPTIONS(subscription)] if subscription else []

    def check_ack(self, fields: Fields) -> None:
        for name, value in fields.items():
            if not any(part.field == name for part in self._parts):
                raise InvalidRequest(unknown("field", name, [part.field for part in self._parts]))
            if name == "result":
                check_size(len(value), "'result'")

    async def ack(self, delivery_id: str, fields: Fields, receipt: str | None = None) -> Reply:
        self.check_ack(fields)
        await self.require_settleable(delivery_id)
        parts = self._parts_in(fields)
        # Here rather than in the operation, since callbacks and status requests are answered with acks too.
        if self._enforcer.has_policy:
            await self._enforcer.require(await self.needs_for(delivery_id))
            for part in parts:
                await self._enforcer.require(part.needs(fields[part.field]))
        prepared = await self._prepare(delivery_id, fields, parts) if parts else []
        send: Callable[[], Awaitable[Reply]]
        send = partial(self._scripts.call, store.ACK, _ack_args(delivery_id, prepared), receipt)
        for part, value in prepared or ():
            send = partial(part.around, value, send) if part.around else send
        reply = None
        try:
            reply = await send()
            return reply
        finally:
            for part in parts:
                if part.after:
                    part.after(fields[part.field], reply)

    async def prepare_plain(self, delivery_id: str, fields: Fields) -> dict[str, object]:
        """The script's arguments, for a caller who sends it. `fields` are `PLAIN_FIELDS` at most."""
        self.check_ack(fields)
        parts = self._parts_in(fields)
        return _ack_args(delivery_id, await self._prepare(delivery_id, fields, parts) if parts else [])

    def _parts_in(self, fields: Fields) -> list[AckPart]:
        return [part for part in self._parts if fields.get(part.field, NULL) != NULL]

    async def ack_with(self, delivery_id: str, lua_module: str, value: object) -> None:
        """For the sidecar's own subscriptions: an ack with a part that agents cannot send."""
        await self._gate.require_redis()
        await self._scripts.call(store.ACK, {"id": delivery_id, "parts": [{"module": lua_module, "value": value}]})

    async def _prepare(
        self, delivery_id: str, fields: Fields, parts: list[AckPart]
    ) -> list[tuple[AckPart, object]] | None:
        claim = self._handouts.claim(delivery_id) or await self._scripts.call(store.FIND_DELIVERY, {"id": delivery_id})
        if claim is None:
            return None
        values = [(part, await part.prepare(fields[part.field], Ack(claim, fields))) for part in parts]
        return [(part, value) for part, value in values if value is not None]

    async def ack_all(self, acks: list[tuple[str, Fields]], receipt: str | None) -> list[Reply]:
        """Each is its own transaction, with its own status."""

        async def ack_one(index: int, delivery_id: str, fields: Fields) -> Reply:
            try:
                return {
                    "id": delivery_id,
                    "status": 200,
                    **await self.ack(delivery_id, fields, receipt and f"{receipt}.{index}"),
                }
            except SidecarError as error:
                return {"id": delivery_id, **error.problem()}

        replies = await asyncio.gather(*(ack_one(index, *ack) for index, ack in enumerate(acks)))
        for reply in replies:
            if reply["status"] == BackendUnavailable.status:
                raise BackendUnavailable(reply["detail"])
        return replies

    async def nack(self, delivery_id: str, nack: Nack, receipt: str | None = None) -> Reply:
        await self.require_settleable(delivery_id)
        args = {
            "id": delivery_id,
            "outcome": nack.outcome,
            "error": nack.error and nack.error[:ERROR_CHARACTERS],
            "delay_ms": None if nack.delay is None else milliseconds(nack.delay),
            "jitter": random.random(),
            "forget": nack.forget or (Forget.NONE if nack.outcome is Outcome.BUSY else Forget.LAST),
            "forget_steps": list(map(str, nack.forget_steps)),
        }
        return await self._scripts.call(store.NACK, args, receipt)

    async def extend(
        self, delivery_id: str, extend: Extend, receipt: str | None = None, never_shorten: bool = False
    ) -> int:
        if len(extend.progress) > _PROGRESS_BYTES:
            raise TooLarge(f"'progress' is {len(extend.progress)} bytes, over its size limit of {_PROGRESS_BYTES}.")
        await self.require_settleable(delivery_id)
        args = {
            "id": delivery_id,
            "ttl_ms": extend.ttl and milliseconds(extend.ttl),
            "never_shorten": never_shorten,
            "progress": None if extend.progress == NULL else bytes(extend.progress).decode(),
        }
        extension = await self._scripts.call(store.EXTEND, args, receipt)
        if extension.resumed:
            self._handouts.add(extension.resumed, None)
        return extension.expires_at

    async def require_settleable(self, delivery_id: str) -> None:
        if not _DELIVERY_ID.fullmatch(delivery_id):
            raise NotFound(f"{shown(delivery_id)} is not a delivery's id. Use the delivery's 'id', not its event's.")
        await self._gate.require_redis()
