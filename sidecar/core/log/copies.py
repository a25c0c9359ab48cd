"""Copies in JetStream of the records that Redis cannot rebuild from the log, such as definitions and dead letters."""

import hashlib
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import NamedTuple

from msgspec import Struct

from sidecar.core.errors import OUTAGES, StorageFull
from sidecar.core.formats.names import digest
from sidecar.core.log.definitions import page_of_names
from sidecar.core.log.intake import Intake
from sidecar.core.namespace import Namespace
from sidecar.core.nats.stream import Overtaken, Stream
from sidecar.core.redis.script_protocol import Script
from sidecar.core.redis.scripts import Scripts
from sidecar.core.safety.gate import Gate


class _Uncopied(Struct):
    marked: list[tuple[str, str]]
    is_comparing: bool


class _Compared(Struct):
    kinds: list[str]
    done: int
    request: str | None = None


_UNCOPIED = Script("uncopied_records", _Uncopied)
_COMPARE = Script("compare_copies", _Compared)
_COMPARED = Script("copies_compared", bool)
_READ = Script[str | None]("read_record", str | None)
_COPIED = Script("record_copied", bool)
MARK_FULL = Script("mark_full", bool)

_FULL = "JetStream has no room for copies of dead letters. Retry or drop some, or raise SIDECAR_LOG_MAX_BYTES."
_ROUNDS = 20
_COMPARED_AT_ONCE = 200
RECORDS_SHARE = 0.9  # the rest is for notes, which a recovery needs to write


class Copy(NamedTuple):
    kind: str
    name: str
    text: str


class Copies:
    def __init__(self, namespace: Namespace, stream: Stream, scripts: Scripts, intake: Intake, gate: Gate) -> None:
        self._gate = gate
        self._namespace = namespace
        self._stream = stream
        self._scripts = scripts
        self._intake = intake

    async def copy_now(self, kind: str, name: str) -> None:
        """If this fails, the record stays marked and a timer copies it."""
        with suppress(*OUTAGES):
            await self._copy(kind, name)

    async def flush(self, _: str = "") -> bool:
        """Copy what is marked. False if records are marked faster than that, or `compare` has yet to end."""
        for _round in range(_ROUNDS):
            uncopied = await self._scripts.call(_UNCOPIED)
            if not uncopied.marked:
                return not uncopied.is_comparing
            # A retried dead letter must be back in the log before its copy goes.
            await self._intake.flush()
            refusal = None
            for kind, name in uncopied.marked:
                try:
                    await self._copy(kind, name)
                except StorageFull as error:
                    refusal = error  # go on: the next may be a removal, which makes room
            if refusal:
                await self._scripts.call(MARK_FULL, {"store": "copies", "reason": _FULL})
                raise refusal
        return False

    async def compare(self, _: str = "") -> None:
        """Mark each record whose copy is wrong, missing or left over, since a backend may have lost writes."""
        # First, since the script sets the timer anew, and a sidecar that cannot go on would then always get it back.
        await self._gate.require_open()
        begun = await self._scripts.call(_COMPARE, {"copies": []})
        if begun.request is None:
            return
        copied: set[tuple[str, str]] = set()
        page: list[tuple[str, str, str]] = []
        async for kind, name, text in self.read_all():
            copied.add((kind, name))
            page.append((kind, name, _sha(text)))
            if len(page) == _COMPARED_AT_ONCE:
                await self._mark_differing(page)
                page = []
        await self._mark_differing(page)
        for kind in begun.kinds:
            after: str | None = ""
            while after is not None:
                names, after = await page_of_names(self._scripts, kind, after, _COMPARED_AT_ONCE)
                await self._mark_differing([(kind, name, "") for name in names if (kind, name) not in copied])
        await self._scripts.call(_COMPARED, {"request": begun.request})

    async def _mark_differing(self, copies: list[tuple[str, str, str]]) -> None:
        """Calls the script also for none, which puts the timer off."""
        while copies := copies[(await self._scripts.call(_COMPARE, {"copies": copies})).done :]:
            pass

    async def _copy(self, kind: str, name: str) -> None:
        # JetStream is read before Redis and written by compare-and-set, so an older text never replaces a newer one.
        subject = self._subject(kind, name)
        current = await self._stream.ask_leader(last_by_subj=subject)
        text = await self._scripts.call(_READ, {"kind": kind, "name": name})
        sequence = current.sequence if current and text is not None else 0
        if text is not None:
            expected = {"Nats-Expected-Last-Subject-Sequence": str(current.sequence if current else 0)}
            body = f"{kind}\n{name}\n{text}".encode()
            try:
                if current is None or current.body != body:
                    sequence = (await self._stream.append(subject, body, expected, RECORDS_SHARE)).seq
            except Overtaken:
                return
        elif current:
            await self._stream.delete(current.sequence)
        copied = "" if text is None else _sha(text)
        await self._scripts.call(_COPIED, {"kind": kind, "name": name, "sha": copied, "sequence": sequence})

    async def read_all(self, kind: str = "*") -> AsyncIterator[Copy]:
        position = 1
        while message := await self._stream.find(position, self._namespace.subject(f"copy.record.{kind}.*")):
            yield Copy(*message.body.decode().split("\n", 2))
            position = message.sequence + 1

    async def write_note(self, name: str, body: bytes) -> float:
        """Store something that has no record in Redis. Returns the time on NATS's clock."""
        receipt = await self._stream.append(self._namespace.subject(f"copy.note.{name}"), body)
        stored = await self._stream.ask_leader(seq=receipt.seq)
        return stored.time or 0 if stored else 0

    async def read_note(self, name: str) -> bytes | None:
        message = await self._stream.ask_leader(last_by_subj=self._namespace.subject(f"copy.note.{name}"))
        return message.body if message else None

    def _subject(self, kind: str, name: str) -> str:
        return self._namespace.subject(f"copy.record.{kind}.{digest(name)}")


def _sha(text: str) -> str:
    return hashlib.sha1(text.encode()).hexdigest()
