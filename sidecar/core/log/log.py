"""The event log."""

from collections.abc import AsyncGenerator, Awaitable, Callable

from sidecar.core.errors import TooLarge
from sidecar.core.log.entries import KEY_HEADER, Entry, Head, entry_from_message
from sidecar.core.log.recent import Recent
from sidecar.core.namespace import Namespace
from sidecar.core.nats.link import NatsLink
from sidecar.core.nats.stream import Appended, Stream, StreamInfo
from sidecar.core.tasks.background import Background
from sidecar.core.tasks.coalescer import Coalescer

# Room for the headers, which NATS counts against its limit. A message over it would close the connection.
_HEADER_BYTES = 4096
_WIDEST_WINDOW = 64


class Log:
    def __init__(self, link: NatsLink, namespace: Namespace, stream: Stream, background: Background) -> None:
        self.stream = stream
        self._fetching = Coalescer(background, stream.get_all)
        self.recent = Recent()
        self.latest_info: StreamInfo | None = None
        self.highest_seen = 0
        self.appends_under_way = 0
        self.on_suspicion: list[Callable[[], None]] = []
        self.on_reset: list[Callable[[], None]] = []
        self.on_growth: list[Callable[[int, Head | None], None]] = []
        # Asked for the body at a (sequence, key) that the log no longer has.
        self.other_places: list[Callable[[int, str], Awaitable[bytes | None]]] = []
        self._link = link
        self._subject_prefix = namespace.subject("log.")

    @property
    def largest_entry(self) -> int:
        return self._link.max_payload - _HEADER_BYTES

    def check_fits(self, entry: Entry) -> None:
        if len(entry.body) > self.largest_entry:
            raise TooLarge(
                f"The event takes {len(entry.body)} bytes in the log, and this NATS server's max_payload "
                f"leaves room for {self.largest_entry}."
            )

    def reset(self, info: StreamInfo | None) -> None:
        """Forget what was seen: the log may have been replaced since."""
        self.latest_info = info
        self.highest_seen = info.state.last_seq if info else 0
        self.recent.clear()
        for callback in self.on_reset:
            callback()

    async def info(self) -> StreamInfo:
        seen = self.highest_seen
        info = await self.stream.require_info()
        before, self.latest_info = self.latest_info, info
        # A new leader has a copy of its own, which the gate should hold against what was admitted.
        if info.state.last_seq < seen or (before and before.leader != info.leader):
            self._suspect()
        self.saw(info.state.last_seq)
        return info

    async def append(self, entries: list[Entry]) -> list[Appended]:
        """Append in order, and fill in each entry's sequence. A duplicate gets the first one's."""
        seen = self.highest_seen
        self.appends_under_way += 1
        try:
            receipts = await self.stream.append_all(
                [(self._subject_prefix + it.head.type, it.body, it.headers()) for it in entries if it.head]
            )
        finally:
            self.appends_under_way -= 1
        for entry, receipt in zip(entries, receipts, strict=True):
            entry.sequence = receipt.seq
            if not receipt.duplicate:
                if receipt.seq <= seen:
                    self._suspect()
                self.recent.add(receipt.seq, entry.key, entry.body)
                self.saw(receipt.seq, entry.head)
        return receipts

    async def get(self, sequences: list[int]) -> list[Entry]:
        """Those that the log still has."""
        return [entry_from_message(message) for message in await self.stream.get_all(sequences) if message]

    async def payloads(self, wanted: list[tuple[int, str]]) -> list[bytes | None]:
        """The bodies at these (sequence, key) pairs. None where the log has nothing, or something else."""
        bodies = [self.recent.get(sequence, key) for sequence, key in wanted]
        if absent := [index for index, body in enumerate(bodies) if body is None]:
            self.stream.reach.expect(max(wanted[index][0] for index in absent))
            messages = await self._fetching.add([wanted[index][0] for index in absent])
            for index, message in zip(absent, messages, strict=True):
                if message and message.headers.get(KEY_HEADER, "") == wanted[index][1]:
                    bodies[index] = message.body
                for look_up in self.other_places:
                    if bodies[index] is None:
                        bodies[index] = await look_up(*wanted[index])
        return bodies

    async def scan(self, after: int, through: int, covering: str = ">") -> AsyncGenerator[Entry, None]:
        """Entries in order: all whose type matches `covering`, and perhaps others.

        NATS skips to the next match, so a sparse filter is cheap. Where matches are dense, gets are pipelined.
        """
        window = 0
        self.stream.reach.expect(through)
        while after < through:
            first = await self.stream.find(after + 1, self._subject_prefix + covering)
            if first is None or first.sequence > through:
                return
            yield entry_from_message(first)
            window = min(window * 4 + 3, _WIDEST_WINDOW) if first.sequence - after <= 4 else 0
            after = min(first.sequence + window, through)
            for entry in await self.get(list(range(first.sequence + 1, after + 1))):
                yield entry

    def _suspect(self) -> None:
        for callback in self.on_suspicion:
            callback()

    def saw(self, sequence: int, head: Head | None = None) -> None:
        """The log reaches at least this far."""
        if sequence > self.highest_seen:
            self.highest_seen = sequence
            self.stream.reach.expect(sequence)
        for callback in self.on_growth:
            callback(sequence, head)
