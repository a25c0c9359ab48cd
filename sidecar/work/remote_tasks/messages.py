"""What a remote task's home and its region send each other."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Raw, Struct

from sidecar.core.errors import InvalidRequest
from sidecar.core.formats.names import digest
from sidecar.work.runs.models import REMOTE_RUN_PREFIX, FailedAttempt, WaitingFor
from sidecar.work.runs.views import STALL_REASONS
from sidecar.work.spending.models import CapNotice

# Of one task's data, inputs and artifacts, and of its ack. One script has to take all of it.
MOST_BYTES = 1024 * 1024


def check_json(text: str) -> Raw:
    """A peer's JSON is put into replies as it is, so it must be one whole value."""
    try:
        return msgspec.json.decode(text, type=Raw)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InvalidRequest(f"A remote task's message has a value that is not JSON: {error}.") from None


class Parcel(Struct):
    """A list of artifacts, with the bytes of those that are the sender's own."""

    uris: list[str] = []
    contents: list[str] = []  # in base64


class About(Struct, kw_only=True):
    """A task at its home, and which of its retries. Alone, it is the message `task_cancel`."""

    run: str
    created: int
    task: str
    round: int

    def remote_run_for(self, region: str) -> str:
        return REMOTE_RUN_PREFIX + digest(region, self.run, str(self.created), self.task)


class Task(About, kw_only=True):
    """The message `task`."""

    event: Annotated[str, Meta(pattern="^[0-9a-f]{1,64}$")]
    to: str
    type: str
    agent: str
    traceparent: Annotated[str, Meta(pattern="^[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}")]
    input: str  # JSON, like the next two
    given: str
    data: str = "null"
    parcel: Parcel
    line: list[int]
    caps: list[CapNotice]
    clock: str | bool
    subject: str | None = None
    priority: int | None = None
    max_attempts: int | None = None
    forget: str | None = None
    tenant: str | None = None
    labels: dict[str, str] = {}


class Status(Struct):
    state: Literal["ready", "running"]
    attempt: int | None = None
    agent: str | None = None
    dispatch: int | None = None  # the fence of the delivery that is out
    has_output: bool = False  # which then tells of each start
    stall: str | None = None
    waiting_for: WaitingFor | None = None
    job: dict[str, str] | None = None
    retry_at: int | None = None
    last_failure: FailedAttempt | None = None

    def __post_init__(self) -> None:
        if self.stall and self.stall not in STALL_REASONS:  # a later release's
            self.stall = None


class Said(Struct):
    """An item of output, as the fields of a `Note`."""

    kind: Literal["said", "reset", "task"]
    dispatch: int
    attempt: int | None = None
    parts: list[Annotated[str, Meta(pattern="^[td]")]] = []
    state: Literal["running"] | None = None


class Outcome(Struct):
    attempt: int | None = None
    agent: str | None = None
    error: str | None = None
    result: str | None = None  # JSON, like the next two
    tasks: str | None = None
    artifacts: str | None = None  # set at home, from the parcel
    parcel: Parcel | None = None


class Report(About, kw_only=True):
    """The message `task_report`."""

    event: str
    remote_run: str | None = None  # None if it was refused, or is gone
    since: int | None = None
    status: Status | None = None
    output: list[Said] | None = None
    said: int = 0  # how many items came before those
    outcome: Outcome | None = None
    is_recalled: bool = False
