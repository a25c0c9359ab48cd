"""Listing, retrying and dropping dead letters, and giving each its own copy of the event."""

import asyncio
import base64
from collections import Counter
from dataclasses import dataclass, field

import msgspec
import orjson

from sidecar.core.errors import NotFound
from sidecar.core.formats.limits import PAGE_BYTES, PAGE_ITEMS
from sidecar.core.formats.names import digest
from sidecar.core.kernel import Kernel
from sidecar.core.log.entries import event_json
from sidecar.core.redis.script_protocol import Address, Emitted
from sidecar.messaging.queues import store
from sidecar.messaging.queues.dead_groups import DeadGroups
from sidecar.messaging.queues.models import Forget, Letter, NotRetryable, RetryAll

_UNREADABLE_BYTES = 64 * 1024


@dataclass(slots=True)
class Retried:
    """What became of the letters that a retry of many was about."""

    chosen: int
    cursor: str | None
    gone: int = 0  # retried or dropped by another call meanwhile
    refused: Counter[str] = field(default_factory=Counter)  # by reason

    @property
    def count(self) -> int:
        # By subtraction, so that a repeat with the same receipt, which finds them retried, counts them too.
        return self.chosen - self.gone - self.refused.total()


class DeadLetters:
    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._scripts = kernel.scripts
        self.groups = DeadGroups(kernel.scripts)

    async def page(
        self, subscription: str | None, group: str | None, after: int, limit: int
    ) -> tuple[list[Letter], str | None]:
        """Oldest first, with the id to go on after."""
        ids = await self.groups.find(subscription, group, str(after), None, limit + 1)
        letters, unread = await self._read(ids[:limit])
        return letters, ids[:limit][-len(unread) - 1] if unread or len(ids) > limit else None

    async def _read(self, ids: list[str]) -> tuple[list[Letter], list[str]]:
        """Those that exist, with their events; and the ids for which a page had no room."""
        letters: list[Letter] = []
        room = PAGE_BYTES
        while ids and room > 0:
            part = await self._scripts.call(store.READ_DEAD, {"ids": ids, "max_bytes": room})
            ids = ids[ids.index(part[-1].id) + 1 :] if part else []
            room -= sum(len(letter.body.encode()) for letter in part if letter.body)
            letters += part
        await self._fill_from_log(letters)
        return letters, ids

    async def retry(self, letter_id: str, forget: Forget, receipt: str | None) -> None:
        letters, _ = await self._read([letter_id])
        await self._retry(letter_id, letters[0] if letters else None, forget, receipt)

    async def retry_all(self, which: RetryAll, receipt: str | None) -> Retried:
        """The letters are chosen first, so that it ends even if they die again meanwhile."""
        name = str(which.subscription)
        through = which.through or (await self._scripts.call(store.COUNT_DEAD, {"subscription": name})).through
        ids = await self.groups.find(name, which.group, str(which.cursor or 0), str(through), which.limit)
        choice = {"subscription": name, "count": len(ids), "through": ids[-1] if ids else "0"}
        chosen = await self._scripts.call(store.CHOOSE_DEAD, choice, receipt)
        ids = [id for id in ids if int(id) <= int(chosen.through)]
        result = Retried(chosen.count, chosen.through if chosen.count == which.limit else None)

        async def retry(letter: Letter) -> None:
            try:
                await self._retry(letter.id, letter, which.forget, None)
            except NotFound:
                result.gone += 1
            except NotRetryable as refusal:
                result.refused[refusal.detail] += 1

        for start in range(0, len(ids), PAGE_ITEMS):
            wanted = ids[start : start + PAGE_ITEMS]
            while wanted:
                letters, unread = await self._read(wanted)
                result.gone += len(wanted) - len(unread) - len(letters)
                await asyncio.gather(*map(retry, letters))
                wanted = unread
        return result

    async def _retry(self, letter_id: str, letter: Letter | None, forget: Forget, receipt: str | None) -> None:
        entry = None
        if letter and letter.head and letter.body:
            address = Address(letter.subscription, letter.incarnation, letter.origin)
            entry = Emitted(digest("retry", letter.id), letter.head.type, letter.body, to=address)
        await self._scripts.call(store.RETRY_DEAD, {"id": letter_id, "entry": entry, "forget": forget}, receipt)

    async def drop(self, letter_id: str, receipt: str | None) -> None:
        await self._scripts.call(store.DROP_DEAD, {"id": letter_id}, receipt)

    async def bury(self, _: str = "") -> None:
        while letters := await self._scripts.call(store.UNBURIED):
            await self._kernel.gate.require_open()
            await self._fill_from_log(letters)
            # A call for each, since a batch then ends before their bodies are too much for one script.
            copies = [{"id": letter.id, "body": letter.body} for letter in letters]
            await asyncio.gather(*(self._scripts.call(store.BURY_DEAD, copy) for copy in copies))

    async def discard(self, incarnation: str) -> None:
        await self._scripts.call(store.DISCARD_DEAD, {"incarnation": incarnation})

    async def _fill_from_log(self, letters: list[Letter]) -> None:
        lacking = [letter for letter in letters if letter.body is None]
        bodies = await self._kernel.log.payloads([(letter.sequence, letter.key) for letter in lacking])
        for letter, body in zip(lacking, bodies, strict=True):
            if body is not None:
                letter.body = (body if letter.head else _wrap_unreadable(body)).decode()


def event_of(letter: Letter) -> orjson.Fragment:
    """The letter's event, or as much as is known of one that the log lost."""
    body = letter.body.encode() if letter.body else msgspec.json.encode(letter.head or {"type": "sidecar.unreadable"})
    return orjson.Fragment(event_json(body, letter.origin))


def _wrap_unreadable(body: bytes) -> bytes:
    return orjson.dumps(
        {"type": "sidecar.unreadable", "data_base64": base64.b64encode(body[:_UNREADABLE_BYTES]).decode()}
    )
