"""What callers send about steps, and what the scripts answer."""

from typing import ClassVar, Self

from msgspec import Struct

from sidecar.api.openapi.shapes import Schema
from sidecar.api.openapi.values import DURATION, TIME, UNIX_TIME
from sidecar.core.formats.durations import milliseconds
from sidecar.core.formats.fields import Field, Name, Pattern, Wait, text
from sidecar.core.formats.limits import REQUEST_BYTES
from sidecar.core.formats.models import Model
from sidecar.core.formats.names import check_reference
from sidecar.core.formats.times import parse_moment, parse_time
from sidecar.messaging.queues.models import Claim
from sidecar.work.runs.models import WaitingFor

NAME = "steps"
KINDS = ("result", "sleep", "event", "ask", "approval", "run", "job", "all", "any")
# The label of an approval's run, if it is for the A2A caller to answer.
FOR_THE_CALLER = "a2a.question"
MOST_STEPS = 10_000
RESULT_BYTES = REQUEST_BYTES
# A larger result is a blob.
SMALL_RESULT_BYTES = 8 * 1024
# Of results, in one delivery or one page.
SHOWN_BYTES = 1024 * 1024


class Sleep(Field):
    """A duration, or the time at which it ends."""

    schema: ClassVar[Schema] = {"anyOf": [DURATION, TIME, UNIX_TIME]}

    def __init__(self, value: str | float) -> None:
        self.value = value

    @classmethod
    def parse(cls, value: object) -> Self:
        return cls(parse_moment(value))

    def to_json(self) -> object:
        return self.value

    def for_script(self) -> dict[str, object]:
        if isinstance(self.value, str):
            return {"at": milliseconds(max(0, parse_time(self.value)))}
        return {"ms": milliseconds(self.value)}


class Subject(str, Field):
    schema: ClassVar[Schema] = {"type": "string", "minLength": 1}

    @classmethod
    def parse(cls, value: object) -> Self:
        return cls(check_reference(text(value)))


class EventFilter(Model):
    type: Pattern
    subject: Subject | None = None
    """Like `run`, it must be equal to the event's."""
    run: Name | None = None


class Waiting(Model):
    """What is read of a call whether or not its step exists."""

    wait: Wait = Wait(0)
    """Wait this long in place first. The claim's time does not run meanwhile."""
    suspend: bool = True
    """With false the step only starts, so that several can run side by side."""


class Outcome(Struct, omit_defaults=True):
    """How a step ends; see `steps.finish` in `step.lua`."""

    state: str
    error: str | None = None
    result: str | None = None  # JSON; nothing for null
    blob: str | None = None
    size: int | None = None


class Step(Struct):
    name: str
    kind: str
    state: str  # waiting, done, failed, timed_out or cancelled
    serial: int  # its place among its work's steps, which no later one reuses
    attempt: int  # that began it
    began_at: int
    ended_at: int | None = None
    due: int | None = None  # the end of its sleep, or its timeout
    error: str | None = None
    result: str | None = None
    blob: str | None = None
    is_omitted: bool = False  # its result, from this answer
    replays: int = 0
    replayed_at: int | None = None
    type: str | None = None
    subject: str | None = None
    tenant: str | None = None  # its work's, which sees no other tenant's events
    after: int = 0
    through: int | None = None
    not_before: int | None = None
    run: str | None = None  # of the event that it waits for, or the existing run
    child: str | None = None
    created: int | None = None  # of that run or child
    provider: str | None = None
    job: str | None = None
    is_looking: int | None = None  # counts the news of its run or job


class EndedJob(Struct):
    outcome: str
    data: str


class Look(Struct):
    """A step for which there may be news; see `waits.lua`."""

    member: str
    step: Step
    job: EndedJob | None = None


class Missing(Struct):
    """What it takes to begin a step that does not exist."""

    claim: Claim
    serial: int
    is_id_used: bool  # an earlier step of this name had a child with the id that the caller has chosen


class Taken(Struct):
    step: Step | None = None
    replayed: bool = False
    is_stored: bool = False  # the caller's own result, which it need not be told
    suspended: bool = False
    missing: Missing | None = None
    look: Look | None = None  # to be made before the work waits
    member: str | None = None  # if it is being watched


class Tended(Struct):
    has_more: bool  # to do now
    at: int
    watermark: int | None = None  # if a wait for an event is to time out once the log is admitted from there


class StepPage(Struct):
    items: list[Step]
    room: int
    work: str | None = None
    cursor: int | None = None


class Suspended(Struct):
    subscription: str
    origin: int
    head: str
    attempt: int
    since: int
    waiting_for: WaitingFor
