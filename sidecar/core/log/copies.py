"""Copies in JetStream of the records that Redis cannot rebuild from the log, such as definitions and dead letters."""

import hashlib
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import NamedTuple

from sidecar.core.errors import OUTAGES, StorageFull
from sidecar.core.formats.names import digest
from sidecar.core.log.intake import Intake
from sidecar.core.namespace import Namespace
from sidecar.core.nats.stream import Overtaken, Stream
from sidecar.core.redis.script_protocol import Script
from sidecar.core.redis.scripts import Scripts

_UNCOPIED = Script("uncopied_records", list[tuple[str, str]])
_READ = Script[str | None]("read_record", str | None)
_COPIED = Script("record_copied", bool)
MARK_FULL = Script("mark_full", bool)

_FULL = "JetStream has no room for copies of dead letters. Retry or drop some, or raise SIDECAR_LOG_MAX_BYTES."
_ROUNDS = 20
_RECORDS_SHARE = 0.9  # the rest is for notes, which a recovery needs to write


class Copy(NamedTuple):
    kind: str
    name: str
    text: str


class Copies:
    def __init__(self, namespace: Namespace, stream: Stream, scripts: Scripts, intake: Intake) -> None:
        self._namespace = namespace
        self._stream = stream
        self._scripts = scripts
        self._intake = intake

    async def copy_now(self, kind: str, name: str) -> None:
        """If this fails, the record stays marked and a timer copies it."""
        with suppress(*OUTAGES):
            await self._copy(kind, name)

    async def flush(self, _: str = "") -> bool:
        """Copy what is marked. False if records are marked faster than that."""
        for _round in range(_ROUNDS):
            marked = await self._scripts.call(_UNCOPIED)
            if not marked:
                return True
            # A retried dead letter must be back in the log before its copy goes.
            await self._intake.flush()
            refusal = None
            for kind, name in marked:
                try:
                    await self._copy(kind, name)
                except StorageFull as error:
                    refusal = error  # go on: the next may be a removal, which makes room
            if refusal:
                await self._scripts.call(MARK_FULL, {"store": "copies", "reason": _FULL})
                raise refusal
        return False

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
                    sequence = (await self._stream.append(subject, body, expected, _RECORDS_SHARE)).seq
            except Overtaken:
                return
        elif current:
            await self._stream.delete(current.sequence)
        copied = "" if text is None else hashlib.sha1(text.encode()).hexdigest()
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
