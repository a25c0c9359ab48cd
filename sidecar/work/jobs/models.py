"""What callers send about jobs, and what the scripts take and answer."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import orjson
from msgspec import Raw, Struct

from sidecar.api.policy.rights import Need, Right
from sidecar.core.errors import SidecarError
from sidecar.core.formats.documents import as_object
from sidecar.core.formats.fields import Choice, Duration, Name, OwnType, Timeout
from sidecar.core.formats.models import Model, decode
from sidecar.core.formats.tenants import TenantName
from sidecar.core.formats.times import format_time
from sidecar.messaging.events.models import PUBLISH

PROVIDERS = Right("providers", allows="The proxy and jobs")


class JobTimedOut(SidecarError):
    code = "job_timed_out"
    status = 409
    detail = "This job has passed its deadline, which is why the work is being retried. Start a new job, or nack."


class Outcome(Choice):
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"
    EXPIRED = "expired"
    TIMED_OUT = "timed_out"


class OnTimeout(Choice):
    ALERT = "alert"
    FAIL = "fail"
    RETRY = "retry"


class Phase(Choice):
    OPEN = "open"
    ENDED = "ended"


class JobRequest(Model):
    provider: Name
    id: Name
    """The provider's id for the job."""
    kind: Name | None = None
    """By default it is told from the id, or is the provider's first."""
    run: Name | None = None
    """For its event."""
    type: OwnType | None = None
    """For its event, in place of `sidecar.job.<outcome>`."""
    sla: Duration | None = None
    """It is not polled before this, which counts from its first registration."""
    deadline: Timeout | None = None
    """By default 26 hours, from its first registration."""
    on_timeout: OnTimeout | None = None
    """At its `deadline`, `alert` announces `sidecar.job.overdue` and keeps watching, and `fail` ends it as `timed_out`.
    `retry` also dispatches parked work again, which then needs a new job."""
    tenant: TenantName | None = None

    def needs(self) -> Iterator[Need]:
        yield PROVIDERS(self.provider)
        if self.type:
            yield PUBLISH(self.type)


def job_in_an_ack(value: Raw) -> JobRequest:
    as_object(value, "'job'")
    with about_the_job():
        return decode(JobRequest, value)


@contextmanager
def about_the_job() -> Iterator[None]:
    """Has an error say that it is about the `job` of an ack."""
    try:
        yield
    except SidecarError as error:
        raise type(error)(f"'job': {error.detail}") from None


class JobFilter(Struct, omit_defaults=True):
    provider: str | None = None
    phase: Phase | None = None
    run: str | None = None
    id: str | None = None
    contains: str | None = None  # part of the id
    overdue: bool = False


class Plan(NamedTuple):
    """What a provider's adapter makes of a request."""

    key: str  # the id, as all of the provider's ways to write it come to
    kind: str
    sla: float
    can_be_polled: bool
    has_webhook: bool


class Finding(NamedTuple):
    """What a provider says of a job."""

    status: str
    outcome: Outcome | None = None
    failed_items: int | None = None


class News(Struct, omit_defaults=True):
    """A finding as the scripts take it."""

    via: str
    status: str
    outcome: Outcome | None = None
    failed_items: int | None = None
    payload: str | None = None  # JSON; only with an outcome, and unless it is too large
    needs_poll: bool = False  # the job has stopped, and only a poll can tell why


class Trouble(Struct):
    """Why the last poll told nothing."""

    message: str
    status: int | None = None


class Poll(Struct):
    key: str
    id: str
    kind: str
    traceparent: str | None = None


class Job(Struct):
    provider: str
    id: str
    kind: str
    agent: str
    created: int  # a fence
    created_at: int
    sla_ms: int
    deadline_ms: int
    on_timeout: str
    polls: int
    run: str | None = None
    task: str | None = None
    tenant: str | None = None
    type: str | None = None
    status: str | None = None
    trouble: Trouble | None = None
    polled_at: int | None = None
    next_poll_at: int | None = None
    is_overdue: bool = False
    parked: list[object] = []
    outcome: str | None = None
    via: str | None = None
    failed_items: int | None = None
    ended_at: int | None = None
    payload: str | None = None

    def view(self) -> dict[str, object]:
        times = {
            "created_at": self.created_at,
            "sla_at": self.created_at + self.sla_ms,
            "deadline_at": self.created_at + self.deadline_ms,
            "polled_at": self.polled_at,
            "next_poll_at": self.next_poll_at,
            "ended_at": self.ended_at,
        }
        plain = ("provider", "id", "kind", "outcome", "via", "failed_items", "status", "run", "task", "type", "agent")
        return {
            **{name: getattr(self, name) for name in plain},
            "tenant": self.tenant,
            "state": Phase.ENDED if self.outcome else Phase.OPEN,
            "error": self.trouble and {"status": self.trouble.status, "message": self.trouble.message},
            "on_timeout": self.on_timeout,
            "overdue": self.is_overdue,
            "polls": self.polls,
            "parked": len(self.parked),
            **{name: moment and format_time(moment) for name, moment in times.items()},
        }

    def whole_view(self) -> dict[str, object]:
        return self.view() | {"payload": self.payload and orjson.Fragment(self.payload)}
