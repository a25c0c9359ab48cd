"""What callers send about runs, and what the scripts hold."""

from collections.abc import Iterator, Mapping
from typing import Annotated

import msgspec
from msgspec import Meta, Raw, Struct

from sidecar.api.openapi.shapes import maybe
from sidecar.api.openapi.values import URIS
from sidecar.api.policy.rights import ANY_NAME, Duty, Need, Right
from sidecar.core.errors import InvalidRequest, SidecarError
from sidecar.core.formats.documents import NULL
from sidecar.core.formats.fields import Choice, Duration, Name, OwnType, Priority, Timeout
from sidecar.core.formats.limits import NAME_BYTES
from sidecar.core.formats.models import Model, NameSet, decode
from sidecar.core.formats.names import check_name, shown
from sidecar.core.formats.tenants import TenantName
from sidecar.messaging.events.models import PUBLISH
from sidecar.messaging.queues.models import Forget
from sidecar.work.usage.models import Dollars, Usage

TASKS = Right("tasks", allows="Giving tasks, and undos, to those subscriptions")
CAPS = Duty("caps", allows="Changing a run's cap, and forking a run that is under one")
EXTENDED = "extended_runs"  # the feature that stands for all of this that needs format 2
REMOTE_TASKS = "remote_tasks"  # the feature
REMOTE_RUN_PREFIX = "remote-"  # of the id of a run that works another region's task
MOST_LABELS = 16

_USUAL_TYPE = OwnType("task")


class RunConflict(SidecarError):
    """An id or a name is in use, or the run or task is not in the state that the call needs."""

    code = "run_conflict"
    status = 409


class When(Choice):
    DONE = "done"
    ENDED = "ended"
    FINALLY = "finally"


class Undo(Model):
    to: Name
    data: Raw = NULL


class TaskRequest(Model):
    to: Name | None = None
    """The subscription that gets it, whatever its `types`. The task waits for one that does not exist yet."""
    manual: bool = False
    """In place of `to`: nobody gets it, and it waits to be resolved."""
    needs: NameSet = msgspec.field(default_factory=list)
    """The tasks that must be done first. If their results are over 16 MiB, it fails as `too_large`."""
    quorum: Annotated[int, Meta(ge=1)] | None = None
    """How many of them are enough. The others run on."""
    data: Raw = NULL
    type: OwnType = _USUAL_TYPE
    priority: Priority | None = None
    subject: Name | None = None
    delay: Duration | None = None
    """It becomes ready this long after its needs are done. A retry does not wait again."""
    timeout: Timeout | None = None
    """It fails this long after it became ready, whatever its attempts, and leaves no dead letter."""
    max_attempts: Annotated[int, Meta(ge=1, le=1_000_000)] | None = None
    """In place of its subscription's."""
    when: When = When.DONE
    """With `ended` or `finally`, it starts however its needs have ended. It then needs some, and no `quorum`."""
    cancel_rest: bool = False
    """Once its `quorum` is met, its other needs are cancelled, unless another task needs them."""
    undo: Undo | None = None
    """The work that takes it back, if the run fails or is cancelled."""
    region: Name | None = None
    """The region whose subscription works it, and its undo. Without one, that of its run."""

    def extensions(self) -> dict[str, object]:
        """Its fields that need format 2, other than those that only spell out a default."""
        fields = {
            "delay": self.delay,
            "timeout": self.timeout,
            "max_attempts": self.max_attempts,
            "when": self.when is not When.DONE and self.when,
            "cancel_rest": self.cancel_rest,
            "undo": self.undo,
            "region": self.region,
        }
        return {name: value for name, value in fields.items() if value}


class AddedTasks(Model):
    tasks: dict[str, TaskRequest]


class RunRequest(AddedTasks):
    id: Name | None = None
    """By default the `Idempotency-Key`, or else fresh."""
    input: Raw = NULL
    artifacts: Annotated[Raw, Meta(extra_json_schema=maybe(URIS))] = NULL
    """Every task gets these."""
    deadline: Timeout | None = None
    """The run then fails. A retry starts the tasks that were cut off, with a new deadline."""
    labels: dict[str, str] = msgspec.field(default_factory=dict)
    """They never change, and children inherit them. A name has no colon, and a value up to 256 bytes."""
    tenant: TenantName | None = None
    max_cost: Dollars | None = None
    """A cap in dollars on it and its descendants."""


class ForkRequest(Model):
    starts: list[str] = msgspec.field(default_factory=list, name="from")
    """These are worked afresh, with all after them, those that are not done, and those whose undo has begun. Tasks that
    such a task had added are left out, since it will add its own."""
    id: Name | None = None
    input: Raw = NULL
    """In place of the first run's."""
    max_cost: Dollars | None = None


class TaskRetry(Model):
    forget: Forget | None = None


class RunRetry(TaskRetry):
    tasks: list[str] | None = None
    """Only these, which must all have failed."""


def names_in(lines: str) -> list[str]:
    return lines.split("\n")[:-1]


def check_label(name: str, value: str) -> None:
    try:
        check_name(name)
    except ValueError as error:
        raise ValueError(f"the name {shown(name)} {error}") from None
    if ":" in name:
        raise ValueError(f"the name {shown(name)} has a colon, which in a search ends the name")
    if len(value.encode()) > NAME_BYTES:
        raise ValueError(f"the value of {shown(name)} is longer than {NAME_BYTES} bytes")


def check_labels(labels: Mapping[str, str]) -> None:
    if len(labels) > MOST_LABELS:
        raise InvalidRequest(f"'labels': there are {len(labels)}, and the limit is {MOST_LABELS}.")
    try:
        for name, value in labels.items():
            check_label(name, value)
    except ValueError as error:
        raise InvalidRequest(f"'labels': {error}.") from None


def are_extended(tasks: Mapping[str, TaskRequest]) -> bool:
    return any(task.extensions() for task in tasks.values())


def tasks_in_an_ack(value: Raw) -> dict[str, TaskRequest]:
    return decode(AddedTasks, Raw(b'{"tasks":%b}' % value)).tasks


def needs_of(tasks: Mapping[str, TaskRequest]) -> Iterator[Need]:
    """The rights that it takes to add them."""
    for task in tasks.values():
        yield from needs_of_one(task.to, task.type, task.undo.to if task.undo else None)


def needs_of_one(to: str | None, event_type: str, undo_to: str | None) -> Iterator[Need]:
    """Whoever may add any task may add a manual one."""
    yield TASKS(to or ANY_NAME)
    if event_type != _USUAL_TYPE:
        yield PUBLISH(event_type)
    if undo_to:
        yield TASKS(undo_to)


class Outcome(Choice):
    DONE = "done"
    FAILED = "failed"


class Resolution(Model):
    outcome: Outcome = Outcome.DONE
    result: Raw = NULL
    error: str | None = None
    by: Name | None = None
    """A person's name, kept as `resolved_by`. Nothing checks it."""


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
    delay_ms: int | None = None
    timeout_ms: int | None = None
    max_attempts: int | None = None
    when: str | None = None  # None for `done`
    cancel_rest: bool = False
    undo: str | None = None  # its subscription; see `undo_field` for its data
    region: str | None = None
    is_remote: bool = False  # that is another region


class Rejection(Struct):
    """A task was resolved as failed."""

    at: int
    agent: str | None = None
    error: str | None = None
    resolved_by: str | None = None


class FailedAttempt(Struct):
    at: int
    attempt: int
    agent: str | None = None
    error: str | None = None


class WaitingFor(Struct):
    """The step that work is suspended on."""

    step: str
    kind: str
    since: int
    due: int | None = None
    type: str | None = None
    subject: str | None = None
    run: str | None = None
    provider: str | None = None
    job: str | None = None


class RemoteState(Struct):
    """What is known of a remote task; see `remote_tasks.lua`."""

    remote_run: str | None = None  # once it has arrived


class TaskState(Struct):
    state: str = "waiting"
    attempt: int = 0
    agent: str | None = None
    error: str | None = None
    letter: str | None = None
    job: dict[str, str] | None = None  # the provider's job that it is or was parked on
    waiting_for: WaitingFor | None = None
    clock: str | bool = ""
    result_bytes: int = 0
    ready_at: int | None = None
    started_at: int | None = None
    ended_at: int | None = None
    last_failure: FailedAttempt | None = None
    retry_at: int | None = None
    rejections: list[Rejection] = []
    rejections_omitted: int = 0
    has_started: bool = False
    done_fence: str = "0"
    delayed_until: int | None = None
    resolved_by: str | None = None
    remote: RemoteState | None = None


class StoredTask(Struct):
    name: str
    spec: str
    now: str = "{}"
    needs: str = ""
    data: str | None = None
    undo_data: str | None = None
    result: str | None = None
    artifacts: str | None = None
    no_subscriber: bool = False
    version: str | None = None
    usage: Usage = Usage()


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
    region: str | None = None


class Failure(Struct):
    task: str
    error: str | None = None


class Parent(Struct):
    run: str | None = None
    task: str | None = None
    step: str | None = None


class Home(Struct):
    """The task that a remote run works."""

    region: str
    run: str
    task: str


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
    incarnation: str = ""  # what its event ids derive from
    ending: str | None = None  # the state that it is about to end in
    deadline_ms: int | None = None
    labels: dict[str, str] = {}
    tenant: str | None = None
    parent: Parent | None = None
    undo: str | None = None  # the run that undoes it
    is_undo: bool = False
    forked_from: str | None = None
    usage: Usage = Usage()
    max_cost: int | None = None  # in nano-dollars
    capped: bool = False
    cap_above: str | None = None  # see `children.lua`
    home: Home | None = None
    home_region: str | None = None  # of a remote run, and of each run beneath one


class RunFilter(Struct):
    """See `list_runs.lua`."""

    state: Phase | None = None
    stalled: bool | None = None
    contains: str | None = None
    labels: list[str] = []
    parent: str | None = None
    since: int | None = None
    till: int | None = None
    tenant: str | None = None
    capped: bool | None = None
    has_cap: bool | None = None

    def has_time_of(self, run: RunState) -> bool:
        return (self.since or 0) <= run.created_at and (self.till is None or run.created_at < self.till)

    def has_terms_of(self, run: RunState) -> bool:
        labels = {f"{name}:{value}" for name, value in run.labels.items()}
        is_in_family = self.parent in (None, run.parent and run.parent.run)
        return labels.issuperset(self.labels) and is_in_family and self.tenant in (None, run.tenant)
