"""A waiting pointer stays in its queue. Only its event moves, and only once the log would be trimmed past it."""

import logging
from collections.abc import AsyncIterator
from urllib.parse import quote, unquote

from msgspec import Struct

from sidecar.core.errors import OUTAGES, UpgradePending
from sidecar.core.formats.names import digest
from sidecar.core.kernel import Kernel
from sidecar.core.log.blobs import ID_HEADER, Owner, new_id, reference
from sidecar.core.log.entries import KEY_HEADER, Entry, entry_from_message
from sidecar.core.nats.stream import Message, StreamMissing
from sidecar.core.redis.script_protocol import Script
from sidecar.messaging.queues.store import Admission

log = logging.getLogger(__name__)

NAME = "offload"

# Under its own name, NATS would take the log's key for a repeat when two subscriptions wait for one event.
_KEY_HEADER = "Sidecar-Key"
_OWNER_HEADER = "Sidecar-Pointer"


class _Page(Struct):
    incarnation: str
    sequences: list[int]


_OFFLOAD = Script[_Page | None]("offload", _Page | None)
_RESTORE = Script("restore_offloaded", bool, ungated=True)
_DROP = Script("drop_copies", bool)


class Offloader:
    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._blobs = kernel.blobs
        self._obstacle: str | None = None

    @property
    def _is_in_use(self) -> bool:
        return self._kernel.formats.is_in_use(NAME)

    async def offload(self, subscriptions: list[str], floor: int) -> None:
        """An obstacle must not stop the trimming that is possible without it, so it is only logged."""
        try:
            if not self._is_in_use:
                # The move to format 2 is for good, so it comes after all that may be refused.
                await self._kernel.formats.check(NAME)
                await self._kernel.streams.open_blobs()
                await self._kernel.formats.require(NAME)
            for name in subscriptions:
                await self._offload(name, floor)
        except (UpgradePending, *OUTAGES) as obstacle:
            if obstacle.detail != self._obstacle:
                log.warning("waiting work keeps the log from being trimmed", extra={"reason": obstacle.detail})
            self._obstacle = obstacle.detail

    async def _offload(self, name: str, floor: int) -> None:
        args: dict[str, object] = {"name": name, "floor": floor}
        while page := await self._kernel.scripts.call(_OFFLOAD, args):
            entries = await self._kernel.log.get(page.sequences)
            if not entries:
                return
            ids = [new_id() for _ in entries]
            copies = [_copy_of(entry, blob, name, page.incarnation) for entry, blob in zip(entries, ids, strict=True)]
            stored = zip(entries, ids, await self._blobs.append(copies), strict=True)
            args["copied"] = [(it.sequence, reference(blob, len(it.body), [at])) for it, blob, at in stored]
            args["incarnation"] = page.incarnation

    async def find(self, sequence: int, key: str) -> bytes | None:
        if not self._is_in_use:
            return None
        try:
            copy = await self._blobs.stream.ask_leader(last_by_subj=self._blobs.subject(_subject(sequence, key)))
        except StreamMissing:
            return None
        return copy.body if copy else None

    async def copies(self) -> AsyncIterator[Message]:
        position = 1
        if self._is_in_use and await self._blobs.stream.info():
            while copy := await self._blobs.stream.find(position, self._blobs.subject("event.*")):
                yield copy
                position = copy.sequence + 1

    async def restore(self) -> None:
        """For a recovery after Redis is lost: queue the events that the log no longer has."""
        async for copy in self.copies():
            sequence, incarnation, name = copy.headers[_OWNER_HEADER].split(" ")
            headers = copy.headers | {KEY_HEADER: copy.headers[_KEY_HEADER]}
            entry = entry_from_message(Message(int(sequence), headers, copy.body))
            ref = reference(copy.headers[ID_HEADER], len(copy.body), [copy.sequence])
            args = {"name": unquote(name), "incarnation": incarnation, "entry": Admission.of(entry), "copy": ref}
            await self._kernel.scripts.call(_RESTORE, args)

    async def drop_copies(self, owner: str) -> None:
        while await self._kernel.scripts.call(_DROP, {"owner": owner}):
            pass


def _subject(sequence: int, key: str) -> str:
    return f"event.{digest(str(sequence), key)}"


def _copy_of(entry: Entry, blob: str, name: str, incarnation: str) -> tuple[str, bytes, dict[str, str]]:
    headers = entry.headers()
    owner = f"{entry.sequence} {incarnation} {quote(name)}"
    headers |= {_KEY_HEADER: headers.pop(KEY_HEADER), ID_HEADER: blob, _OWNER_HEADER: owner} | Owner.of(entry).headers()
    return _subject(entry.sequence, entry.key), entry.body, headers
