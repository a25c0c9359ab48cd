"""A span for each job, with its polls and webhooks beneath. The job keeps it as its `traceparent`."""

import time
from typing import Any

import msgspec
from msgspec import Struct

from sidecar.core.tracing.models import Attributes, Context, Place, Span
from sidecar.core.tracing.tracer import Tracer
from sidecar.work.jobs.models import Poll
from sidecar.work.jobs.polls import PollReport

_FAILURES = ("failed", "expired", "timed_out")


class _Report(Struct):
    """See `job_report.lua`."""

    provider: str
    id: str
    kind: str
    agent: str
    traceparent: str
    parent_id: str
    since: int
    now: int
    run: str | None = None
    outcome: str | None = None
    via: str | None = None
    webhook: str | None = None

    def attributes(self) -> Attributes:
        return _about_job(self.provider, self.id, self.kind, self.outcome) | {"sidecar.run.id": self.run}


def _about_job(provider: str, job_id: str, kind: str, outcome: str | None) -> Attributes:
    return {
        "sidecar.provider": provider,
        "sidecar.job.id": job_id,
        "sidecar.job.kind": kind,
        "sidecar.job.outcome": outcome,
    }


def begin_job(tracer: Tracer, traceparent: str | None) -> dict[str, object]:
    """The fields that a job keeps of its span."""
    own, parent_id = tracer.beneath(traceparent)
    return {"traceparent": own.traceparent, "span": {"traceparent": own.traceparent, "parent_id": parent_id}}


def note_poll(tracer: Tracer, provider: str, poll: Poll, report: PollReport, started_at: float) -> None:
    attributes = _about_job(provider, poll.id, poll.kind, report.news.outcome if report.news else None)
    error = None
    if trouble := report.trouble:
        attributes["http.response.status_code"] = trouble.status
        error = str(trouble.status) if trouble.status and trouble.status >= 300 else "no_status"
    place = tracer.beneath(poll.traceparent)
    tracer.record(Span(f"poll {provider}", "client", place, started_at, time.time(), attributes, error))


def end_job(tracer: Tracer, report: Any) -> None:
    job = msgspec.convert(report, _Report)
    name, place = f"job {job.provider}", Place(Context.read(job.traceparent), job.parent_id)
    attributes = job.attributes() | {"sidecar.job.via": job.via}
    error = job.outcome if job.outcome in _FAILURES else None
    tracer.record(Span(name, "internal", place, job.since / 1000, job.now / 1000, attributes, error, job.agent))


def note_webhook(tracer: Tracer, report: Any) -> None:
    job = msgspec.convert(report, _Report)
    name, place = f"webhook {job.provider}", tracer.beneath(job.traceparent)
    attributes = job.attributes() | {"sidecar.webhook.id": job.webhook}
    tracer.record(Span(name, "consumer", place, job.since / 1000, job.now / 1000, attributes))
