"""What passes between Python and the joined Lua program, as MessagePack."""

import inspect
from dataclasses import dataclass, field
from types import UnionType
from typing import Any, Generic, TypeVar

import msgspec
from msgspec import Raw, Struct

T = TypeVar("T")

# The name of each `Script` so far, with the file that declares it. `LuaLibrary` checks that they exist.
DECLARED_SCRIPTS: set[tuple[str, str]] = set()


@dataclass
class Script(Generic[T]):
    """A file in a feature's `lua/` folder, and the type of its result."""

    name: str
    result: type[T] | UnionType
    # Refused while Redis is full. The others keep running, so that a backlog can drain, and find `tx.full` set.
    grows: bool = False
    # Runs while the namespace is closed.
    ungated: bool = False
    # Runs even when the sidecar is idle, and promises nothing, so it is not worth a request to replicas or sentinels.
    routine: bool = False
    # Also runs while Redis is behind the journal, and never waits for that. It has a batch to itself.
    unjournalled: bool = False
    decoder: "msgspec.msgpack.Decoder[T]" = field(init=False)

    def __post_init__(self) -> None:
        self.decoder = msgspec.msgpack.Decoder(self.result)
        frame = inspect.currentframe()
        while frame and frame.f_code.co_name != "<module>":
            frame = frame.f_back
        DECLARED_SCRIPTS.add((self.name, frame.f_code.co_filename if frame else ""))


class Page(Struct, Generic[T], kw_only=True):
    """What one script had time for; see `pages.lua`."""

    items: list[T]
    cursor: int | str | dict[str, int] | None = None


class Call(Struct, omit_defaults=True):
    script: str
    args: Raw
    receipt: str | None = None
    ungated: bool = False
    unjournalled: bool = False
    grows: bool = False
    routine: bool = False
    agent: str | None = None  # unless it is the batch's


class JournalRequest(Struct, omit_defaults=True):
    id: str  # unique, for the batch's record
    generation: int
    most_bytes: int  # of pieces in one message
    can_append: bool
    waits: bool = False  # for the tail, whatever the calls do
    stored_at: int | None = None
    stored: Struct | None = None  # the `Head` of the stream's message there, for Redis to take in


class JournalReport(Struct):
    phase: str
    generation: int
    term: str | None = None
    last: int = 0
    stored: int = 0
    waits: bool = False  # the reply may be used only once the tail is stored up to `last`
    message: Raw = Raw()  # for this sidecar to append after `position`
    position: int = 0
    tell: list[str] = []  # sidecars that wait for what has just been stored
    no_room: str | None = None  # why the stream cannot take the tail


class Confirm(Struct, omit_defaults=True):
    replicas: int
    confirmed: str | None = None  # the last `Reply.unconfirmed` that they turned out to have
    routine: bool = False


class Batch(Struct, omit_defaults=True):
    agent: str
    instance: str
    format: int  # the newest that the sidecar reads
    calls: list[Call]
    highest_fence: int  # of all that the sidecar has seen, which Redis may have lost
    epoch: str | None = None
    not_after: int | None = None
    arriving: str | None = None  # on a new connection: the last `Reply.seen`, or empty
    confirm: Confirm | None = None
    features: str | None = None  # those in the program, as `Reply.features` spelt them
    unverified: list[str] | None = None  # commands of those features that the Redis user may lack
    cannot_switch: bool = False  # the sidecar has no program for the features in use, so only ungated calls run
    full: str | None = None  # while Redis is full, what to refuse with
    journal: JournalRequest | None = None  # if the program has the journal's Lua


class Address(Struct, frozen=True, omit_defaults=True):
    """Sends a log entry to one subscription only: a new try of the event first logged at `origin`, or else a task."""

    subscription: str
    incarnation: str
    origin: int | None = None
    generation: str | None = None  # the fence of the transition that queued the task


class Notice(Struct):
    """An event that a script has made, which Python turns into JSON."""

    time: int
    agent: str
    attributes: dict[str, str | int]
    data: str  # JSON, or empty for none


class Emitted(Struct, omit_defaults=True):
    key: str
    type: str
    body: str = ""
    notice: Notice | None = None
    to: Address | None = None
    follows_held: bool = False  # its script has released earlier items, which go into the log first


class OutboxItem(Struct):
    id: str
    entries: list[Emitted]


class Refusal(Struct):
    code: str
    detail: str | None = None
    fields: dict[str, Any] = {}


class Result(Struct):
    ran: bool = False
    closed: bool = False
    value: Raw = Raw(b"\xc0")
    refusal: Refusal | None = None
    outbox: OutboxItem | None = None
    failed: bool = False  # `Reply.failures` has the cause
    early: bool = False  # it need not wait for the journal


class Failure(Struct):
    script: str  # or "(deferred)" for a step of `tx.finally`, or "(closing)" for the batch's last writes
    error: str


class Wake(Struct):
    topic: str
    count: int
    hint: Any = None


class Signal(Struct):
    channel: str
    payload: Any = None
    to: str | None = None


class TimerSet(Struct):
    after: int
    quiet: bool


class Reply(Struct):
    now: int
    results: list[Result]  # of the first calls only, if they used up the batch's work budget
    late: bool = False
    features: str | None = None  # those in use, if the program has others; nothing has run then
    verified: bool = False
    failures: list[Failure] = []
    wakes: list[Wake] = []
    signals: list[Signal] = []
    timers: list[TimerSet] = []
    outbox: OutboxItem | None = None  # what belongs to no one call
    full: str | None = None
    seen: str | None = None  # how far Redis's history has got
    unconfirmed: str | None = None  # names the writes that replicas must have before this reply counts
    journal: JournalReport | None = None
    arrive_again: bool = False
