"""A span for each job, with its polls and webhooks beneath. The job keeps it as its `traceparent`."""

import time
from typing import Any

import msgspec
from msgspec import Raw, Struct

from sidecar.core.kernel import Kernel
from sidecar.messaging.queues.extensions import Ack
from sidecar.ops.traces.deliveries import inside_attempt
from sidecar.ops.traces.models import Attributes, Context, Place, Span
from sidecar.ops.traces.tracer import Tracer
from sidecar.work.jobs.models import JobRequest, Poll
from sidecar.work.jobs.polls import PollReport
from sidecar.work.jobs.service import JobService, Planner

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


class TracedJobs(JobService):
    def __init__(
        self, kernel: Kernel, planner: Planner, watchdog_tick: float, retention: float, tracer: Tracer
    ) -> None:
        super().__init__(kernel, planner, watchdog_tick, retention)
        self.ack_part = self.ack_part._replace(lua_module="traced_job_part")
        self._tracer = tracer
        kernel.signals.on("job_traced", self._end)
        kernel.signals.on("webhook_traced", self._note_webhook)

    async def _prepare_parking(self, value: Raw, ack: Ack) -> object:
        return await super()._prepare_parking(value, inside_attempt(self._tracer, ack))

    def _registration(self, request: JobRequest, traceparent: str | None) -> dict[str, object]:
        """Only a new job takes the span: one that is known may have polls beneath its own."""
        registration: dict[str, Any] = super()._registration(request, None)
        own, parent_id = self._tracer.beneath(traceparent)
        span = {"traceparent": own.traceparent, "parent_id": parent_id}
        registration["usual"] |= {"traceparent": own.traceparent, "span": span}
        return registration

    def note_poll(self, provider: str, poll: Poll, report: PollReport, started_at: float) -> None:
        attributes = _about_job(provider, poll.id, poll.kind, report.news.outcome if report.news else None)
        error = None
        if trouble := report.trouble:
            attributes["http.response.status_code"] = trouble.status
            error = str(trouble.status) if trouble.status and trouble.status >= 300 else "no_status"
        place = self._tracer.beneath(poll.traceparent)
        self._tracer.record(Span(f"poll {provider}", "client", place, started_at, time.time(), attributes, error))

    def _end(self, report: Any) -> None:
        job = msgspec.convert(report, _Report)
        name, place = f"job {job.provider}", Place(Context.read(job.traceparent), job.parent_id)
        attributes = job.attributes() | {"sidecar.job.via": job.via}
        error = job.outcome if job.outcome in _FAILURES else None
        self._tracer.record(
            Span(name, "internal", place, job.since / 1000, job.now / 1000, attributes, error, job.agent)
        )

    def _note_webhook(self, report: Any) -> None:
        job = msgspec.convert(report, _Report)
        name, place = f"webhook {job.provider}", self._tracer.beneath(job.traceparent)
        attributes = job.attributes() | {"sidecar.webhook.id": job.webhook}
        self._tracer.record(Span(name, "consumer", place, job.since / 1000, job.now / 1000, attributes))
