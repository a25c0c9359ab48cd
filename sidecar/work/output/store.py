"""The output stream's records and subjects, and the scripts that make some of them.

Under a run's path, each dispatch has a subject for its text, and the rest is on `run`. Text is appended on condition
that its subject ends where the writer left it, so the record that closes a dispatch shuts out whatever comes late.
"""

from collections.abc import Sequence

import msgspec
from msgspec import Struct

from sidecar.core.errors import BackendUnavailable
from sidecar.core.kernel import Kernel
from sidecar.core.nats.stream import Message, StreamInfo
from sidecar.core.redis.script_protocol import Script


class Record(Struct, array_like=True):
    """A message of the stream. The fields that text needs come first, so that it can leave out the others."""

    run: str
    task: str | None = None
    attempt: int | None = None
    fence: int = 0  # of its dispatch, or else of its note
    parts: Sequence[str] = ()
    tenant: str | None = None
    # Or an item's kind: task, reset, end. Readers are not shown `began`, of a feed or a retry, and `closed`.
    kind: str = "said"
    has_dispatch: bool = True
    state: str | None = None
    round: int = 0
    ended_at: int = 0


class Note(Struct):
    """A record that a script has made; see `output_notes.lua`."""

    id: int
    path: str
    kind: str
    run: str
    task: str | None = None
    attempt: int | None = None
    dispatch: int = 0
    parts: list[str] = []
    tenant: str | None = None
    state: str | None = None
    round: int = 0
    ended_at: int = 0
    key: str | None = None  # the same if it is made again, after Redis has lost it
    closes: bool = False  # its dispatch
    speakers: list[str] = []  # the sidecars whose text comes before it

    @property
    def record(self) -> Record:
        origin = (self.run, self.task, self.attempt or None, self.dispatch or self.id)
        ending = (self.state, self.round, self.ended_at)
        return Record(*origin, self.parts, self.tenant, self.kind, bool(self.dispatch), *ending)


class Begun(Struct):
    path: str
    fence: int
    attempt: int
    run: str
    speaker: str
    fresh: int  # how many of the items had not been said
    has_notes: bool
    is_shared: bool = False
    task: str | None = None
    tenant: str | None = None


class Place(Struct):
    created: int  # 0 for an id that no run has
    round: int
    state: str
    ended_at: int | None = None
    path: str | None = None  # once its feed is open
    after: int = 0
    has_notes: bool = False


BEGIN = Script("begin_output", Begun, grows=True)
LOCATE = Script("locate_output", Place)
TAKE_NOTES = Script("take_output_notes", list[Note])
ROOTS_DUE = Script("output_roots_due", list[str])
FORGET_ID = Script("forget_output_id", bool)

encode = msgspec.msgpack.Encoder().encode
decode = msgspec.msgpack.Decoder(Record).decode


def root_of(path: str) -> str:
    return path.partition(".")[0]


class OutputStream:
    def __init__(self, kernel: Kernel) -> None:
        self.stream = kernel.streams.output
        self.keep_ms = 0
        self._streams = kernel.streams
        self._namespace = kernel.namespace
        self._is_there = False
        self.stream.on_missing.append(self._doubt)
        kernel.gate.on_change.append(self._doubt)

    def _doubt(self) -> None:
        self._is_there = False

    def subject(self, path: str, fence: int = 0) -> str:
        return self._namespace.subject(f"output.{path}.{f'{fence:x}' if fence else 'run'}")

    def announcements(self, path: str) -> str:
        """Where NATS tells of each message that it stores under the path."""
        return self._namespace.subject(f"said.{path}.>")

    async def open(self) -> StreamInfo:
        info = await self._streams.open_output()
        self._is_there, self.keep_ms = True, info.config["max_age"] // 10**6 or 2**40
        return info

    async def require(self) -> None:
        if not self._is_there:
            await self.open()

    async def find(self, start: int, subject: str) -> Message | None:
        await self.require()
        try:
            return await self.stream.find(start, subject)
        except BackendUnavailable:
            self._doubt()  # NATS meets a direct get for a stream that it has lost with silence
            raise

    async def find_under(self, start: int, path: str) -> Message | None:
        return await self.find(start, self._namespace.subject(f"output.{path}.>"))
