"""Brings a closed Redis up to the end of the journal. Redis keeps the position, so any sidecar can go on with it."""

import asyncio
from collections.abc import Callable

from msgspec import Raw

from sidecar.core.journal import JOURNAL
from sidecar.core.journal.messages import JournalStream, head_of, verified
from sidecar.core.journal.status import REPLAY, Status
from sidecar.core.nats.stream import Message
from sidecar.core.redis.scripts import Scripts

_MESSAGES_AT_ONCE = 32
_SCRIPT_BYTES = 128 * 1024  # bounds how long a script holds Redis


class MessageMissing(Exception):
    """The stream no longer has the message that Redis needs next."""


def progress(status: Status, end: int) -> str:
    done, all_of_it = (status.position or 0) - status.first_replayed, end - status.first_replayed
    return f"Redis is being rebuilt from the journal: {min(100 * max(done, 0) // max(all_of_it, 1), 99)}%."


class Rebuilder:
    def __init__(self, scripts: Scripts, journal: JournalStream, instance: str) -> None:
        self._scripts = scripts
        self._journal = journal
        self._instance = instance

    def is_ours(self, status: Status) -> bool:
        return status.phase == "closed" and status.rebuilder == self._instance

    async def step(self, status: Status, **args: object) -> Status:
        features = " ".join(sorted(self._scripts.program.features))
        return await self._scripts.call(
            REPLAY, {"seen": status.seen, "format": JOURNAL.format, "features": features, **args}
        )

    async def wipe(self, status: Status) -> Status:
        while self.is_ours(status) and status.is_wiping:
            status = await self.step(status)
        return status

    async def replay(self, status: Status, end: int, report: Callable[[str], None]) -> Status:
        """Apply the messages up to `end`. It stops early if Redis does not take one, or another sidecar takes over."""
        status = await self.wipe(status)
        position = status.position or 0
        fetching = asyncio.create_task(self._fetch(position, end))
        try:
            while position < end and self.is_ours(status):
                if status.has_lost_writes:
                    report(progress(status, end))
                messages = await fetching
                fetching = asyncio.create_task(self._fetch(position + len(messages), end))
                for part in _parts(messages):
                    status = await self.step(status, first=position + 1, messages=part)
                    position += len(part)
                    if status.position != position or not self.is_ours(status):
                        return status
        finally:
            if not fetching.cancel():
                fetching.exception()
        return status

    async def _fetch(self, after: int, end: int) -> list[Message]:
        found = await self._journal.stream.get_all(range(after + 1, min(after + _MESSAGES_AT_ONCE, end) + 1))
        messages = [message for message in found if message]
        if len(messages) < len(found):
            raise MessageMissing
        return messages


def _parts(messages: list[Message]) -> list[list[Raw]]:
    parts: list[list[Raw]] = [[]]
    size = 0
    for message in messages:
        body = verified(message.body)
        head_of(body)  # one that is not MessagePack would spoil its whole batch
        if size and size + len(body) > _SCRIPT_BYTES:
            parts.append([])
            size = 0
        parts[-1].append(body)
        size += len(body)
    return parts
