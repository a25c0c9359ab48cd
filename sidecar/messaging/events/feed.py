"""A reader's position in the log."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator
from contextlib import aclosing

from sidecar.api.feed import Page
from sidecar.core.formats.limits import PAGE_BYTES
from sidecar.core.formats.patterns import Patterns
from sidecar.core.kernel import Kernel
from sidecar.core.log.entries import Entry, event_json, format_sequence
from sidecar.core.nats.label import label_of

NOW = -1


class RunIndex(ABC):
    """An extension point: knows where in the log a run's events are."""

    @abstractmethod
    def scan(self, run: str, after: int, through: int, covering: str, limit: int) -> AsyncGenerator[Entry, None]:
        """As `Log.scan`, but it may skip what is not the run's. The caller means to stop after `limit` of them."""


class LogFeed:
    def __init__(self, kernel: Kernel, index: RunIndex | None, types: Patterns, run: str | None) -> None:
        self._kernel = kernel
        self._log = kernel.log
        self._index = index
        self._types = types
        self._run = run
        self._position = 0
        self._epoch = ""

    async def open(self, after: int | None) -> None:
        """None starts at the oldest event, and `NOW` at the end."""
        info = await self._log.info()
        self._epoch = label_of(info).epoch
        if after is None:
            self._position = max(info.state.first_seq - 1, 0)
        else:
            self._position = info.state.last_seq if after == NOW else min(after, info.state.last_seq)

    @property
    def cursor(self) -> str:
        return format_sequence(self._position)

    @property
    def ended(self) -> bool:
        return self._kernel.draining

    async def read(self, limit: int) -> Page:
        await self._kernel.gate.require_log()
        if self._log.latest_info and (label := label_of(self._log.latest_info)).epoch != self._epoch:
            self._epoch, self._position = label.epoch, min(self._position, label.kept)  # after a recovery
        end = self._log.highest_seen
        items: list[tuple[str, bytes]] = []
        size, unbroken = 0, self._position
        async with aclosing(self._scan(end, limit)) as entries:
            async for entry in entries:
                unbroken += entry.sequence == unbroken + 1
                if self._wants(entry):
                    items.append((format_sequence(entry.sequence), event_json(entry.body, entry.sequence)))
                    size += len(entry.body)
                    if len(items) == limit or size >= PAGE_BYTES:
                        end = entry.sequence
                        break
        # Asked after the scan, which a trim may have overtaken.
        trimmed = min((await self._log.info()).state.first_seq - 1, end) if unbroken < end else 0
        self._position = end
        return Page(items, (format_sequence(unbroken), format_sequence(trimmed)) if trimmed > unbroken else None)

    def _scan(self, end: int, limit: int) -> AsyncGenerator[Entry, None]:
        if self._run and self._index:
            return self._index.scan(self._run, self._position, end, self._types.covering(), limit)
        return self._log.scan(self._position, end, self._types.covering())

    def _wants(self, entry: Entry) -> bool:
        # A dead letter's retry is not a new event.
        if entry.head is None or (entry.to and entry.to.origin):
            return False
        return self._types.match(entry.head.type) and self._run in (None, entry.head.run)

    async def wait(self, timeout: float) -> None:
        self._position = await self._kernel.tail.wait(self._types, self._run, self._position, timeout)
