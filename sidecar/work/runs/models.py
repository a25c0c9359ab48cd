"""What callers send about runs, and what the scripts hold."""

from collections.abc import Iterator, Mapping
from typing import Annotated

import msgspec
from msgspec import Meta, Raw, Struct

from sidecar.api.openapi.shapes import maybe
from sidecar.api.openapi.values import URIS
from sidecar.api.policy.rights import ANY_NAME, Need, Right
from sidecar.core.errors import SidecarError
from sidecar.core.formats.documents import NULL
from sidecar.core.formats.fields import Choice, Name, OwnType, Priority, Timeout
from sidecar.core.formats.models import Model, decode
from sidecar.messaging.events.models import PUBLISH

TASKS = Right("tasks")
_USUAL_TYPE = OwnType("task")


class RunConflict(SidecarError):
    code = "run_conflict"
    status = 409


class TaskRequest(Model):
    to: Name | None = None
    manual: bool = False
    needs: list[str] = msgspec.field(default_factory=list)
    quorum: Annotated[int, Meta(ge=1)] | None = None
    data: Raw = NULL
    type: OwnType = _USUAL_TYPE
    priority: Priority | None = None
    subject: Name | None = None


class AddedTasks(Model):
    tasks: dict[str, TaskRequest]


class RunRequest(AddedTasks):
    id: Name | None = None
    input: Raw = NULL
    artifacts: Annotated[Raw, Meta(extra_json_schema=maybe(URIS))] = NULL
    deadline: Timeout | None = None


def tasks_in_an_ack(value: Raw) -> dict[str, TaskRequest]:
    return decode(AddedTasks, Raw(b'{"tasks":%b}' % value)).tasks


def needs_of(tasks: Mapping[str, TaskRequest]) -> Iterator[Need]:
    """The rights that it takes to add them. Whoever may add any task may add a manual one."""
    for task in tasks.values():
        yield TASKS(task.to or ANY_NAME)
        if task.type != _USUAL_TYPE:
            yield PUBLISH(task.type)


class Outcome(Choice):
    DONE = "done"
    FAILED = "failed"


class Resolution(Model):
    outcome: Outcome = Outcome.DONE
    result: Raw = NULL
    error: str | None = None


class Phase(Choice):
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    CANCELLED = "cancelled"


class TaskSpec(Struct, omit_defaults=True):
    id: str  # of its event, whichever attempt or retry
    type: str
    entry: str  # in a clock
    needs: int
    quorum: int
    to: str | None = None  # None for a manual task
    subject: str | None = None
    priority: int | None = None
    # It may not start before it is armed. Only those that the end of a need might never reach are.
    gated: bool = False


class Rejection(Struct):
    """A task was resolved as failed."""

    at: int
    agent: str | None = None
    error: str | None = None


class FailedAttempt(Struct):
    at: int
    attempt: int
    agent: str | None = None
    error: str | None = None


class TaskState(Struct):
    state: str = "waiting"
    attempt: int = 0
    agent: str | None = None
    error: str | None = None
    letter: str | None = None
    job: dict[str, str] | None = None  # the provider's job that it is or was parked on
    clock: str | bool = ""
    result_bytes: int = 0
    ready_at: int | None = None
    started_at: int | None = None
    ended_at: int | None = None
    last_failure: FailedAttempt | None = None
    retry_at: int | None = None
    rejections: list[Rejection] = []
    rejections_omitted: int = 0


class StoredTask(Struct):
    name: str
    spec: str
    now: str = "{}"
    needs: str = ""
    data: str | None = None
    result: str | None = None
    artifacts: str | None = None
    no_subscriber: bool = False
    version: str | None = None


class Approval(Struct):
    run: str
    task: str
    version: str
    ready_at: int
    needs: str = ""
    data: str = "null"
    last_rejection: Rejection | None = None


class Stall(Struct):
    task: str
    reason: str
    subscription: str
    agent: str | None = None


class Failure(Struct):
    task: str
    error: str | None = None


class RunState(Struct):
    id: str
    created: int  # a fence
    round: int  # of retries
    state: str
    agent: str
    traceparent: str
    counts: dict[str, int]
    created_at: int
    active_at: int
    ended_at: int | None = None
    deadline_at: int | None = None
    error: str | None = None
    stalled: Stall | None = None
    failure: Failure | None = None
