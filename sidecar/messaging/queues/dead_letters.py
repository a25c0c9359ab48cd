"""Listing, retrying and dropping dead letters, and giving each its own copy of the event."""

import asyncio
import base64

import msgspec
import orjson

from sidecar.core.errors import NotFound
from sidecar.core.formats.limits import PAGE_BYTES, PAGE_ITEMS
from sidecar.core.formats.names import digest
from sidecar.core.kernel import Kernel
from sidecar.core.log.entries import event_json
from sidecar.core.redis.script_protocol import Address, Emitted
from sidecar.messaging.queues import store
from sidecar.messaging.queues.models import Letter, NotRetryable

_UNREADABLE_BYTES = 64 * 1024


class DeadLetters:
    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._scripts = kernel.scripts

    async def page(
        self, subscription: str | None, after: int, limit: int, through: str | None = None
    ) -> store.LetterPage:
        page, room = store.LetterPage([], more=True), PAGE_BYTES
        while page.more and len(page.letters) < limit and room > 0:
            args = {
                "subscription": subscription,
                "after": int(page.letters[-1].id) if page.letters else after,
                "through": through,
                "limit": limit - len(page.letters),
                "max_bytes": room,
            }
            part = await self._scripts.call(store.LIST_DEAD, args)
            page = store.LetterPage(page.letters + part.letters, part.more)
            room -= sum(len(letter.body.encode()) for letter in part.letters if letter.body)
        await self._fill_from_log(page.letters)
        return page

    async def retry(self, letter_id: str, receipt: str | None) -> None:
        letters = await self._scripts.call(store.READ_DEAD, {"id": letter_id})
        await self._fill_from_log(letters)
        await self._retry(letter_id, letters[0] if letters else None, receipt)

    async def retry_all(self, subscription: str, receipt: str | None) -> int:
        """Returns how many were retried."""
        chosen = await self._scripts.call(store.COUNT_DEAD, {"subscription": subscription}, receipt)

        async def stays_dead(letter: Letter) -> bool:
            try:
                await self._retry(letter.id, letter, None)
            except NotFound:
                return False  # retried by someone else, or with another task of its run
            except NotRetryable:
                return True
            return False

        after, retried = 0, chosen.count
        while letters := (await self.page(subscription, after, PAGE_ITEMS, chosen.through)).letters:
            retried -= sum(await asyncio.gather(*map(stays_dead, letters)))
            after = int(letters[-1].id)
        return retried

    async def _retry(self, letter_id: str, letter: Letter | None, receipt: str | None) -> None:
        entry = None
        if letter and letter.head and letter.body:
            address = Address(letter.subscription, letter.incarnation, letter.origin)
            entry = Emitted(digest("retry", letter.id), letter.head.type, letter.body, to=address)
        await self._scripts.call(store.RETRY_DEAD, {"id": letter_id, "entry": entry}, receipt)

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
