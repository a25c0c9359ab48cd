"""A reader's position in the log."""

from contextlib import aclosing

from sidecar.core.formats.limits import PAGE_BYTES
from sidecar.core.formats.patterns import Patterns
from sidecar.core.kernel import Kernel
from sidecar.core.log.entries import event_json, format_sequence
from sidecar.core.nats.streams import label_of


class LogFeed:
    def __init__(self, kernel: Kernel, types: Patterns, run: str | None) -> None:
        self._kernel = kernel
        self._log = kernel.log
        self._types = types
        self._run = run
        self._position = 0
        self._epoch = ""

    async def open(self, after: int | None) -> None:
        """None starts at the end."""
        info = await self._log.info()
        self._epoch = label_of(info).epoch
        self._position = info.state.last_seq if after is None else min(after, info.state.last_seq)

    @property
    def cursor(self) -> str:
        return format_sequence(self._position)

    @property
    def ended(self) -> bool:
        return self._kernel.draining

    async def read(self, limit: int) -> list[tuple[str, bytes]]:
        await self._kernel.gate.require_log()
        if self._log.latest_info and (label := label_of(self._log.latest_info)).epoch != self._epoch:
            self._epoch, self._position = label.epoch, min(self._position, label.kept)  # after a recovery
        end = self._log.highest_seen
        items: list[tuple[str, bytes]] = []
        size = 0
        async with aclosing(self._log.scan(self._position, end, self._types.covering())) as entries:
            async for entry in entries:
                head = entry.head
                # A dead letter's retry is not a new event.
                if (
                    head
                    and not (entry.to and entry.to.origin)
                    and self._types.match(head.type)
                    and self._run in (None, head.run)
                ):
                    items.append((format_sequence(entry.sequence), event_json(entry.body, entry.sequence)))
                    size += len(entry.body)
                    if len(items) == limit or size >= PAGE_BYTES:
                        end = entry.sequence
                        break
        self._position = end
        return items

    async def wait(self, timeout: float) -> None:
        await self._log.follow(self._position, timeout)
