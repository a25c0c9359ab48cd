"""Registering and reading jobs."""

from collections.abc import Callable
from functools import partial
from typing import Protocol

from msgspec import Raw

from sidecar.api.openapi.shapes import Sometimes, about, maybe, record
from sidecar.api.openapi.values import TEXT
from sidecar.api.policy.enforcer import Enforcer
from sidecar.core.formats.durations import milliseconds
from sidecar.core.kernel import Kernel
from sidecar.core.tracing.tracer import Tracer
from sidecar.messaging.queues.extensions import Ack, AckPart
from sidecar.messaging.queues.spans import inside_attempt
from sidecar.work.jobs import store
from sidecar.work.jobs.models import Job, JobFilter, JobRequest, JobTimedOut, Plan, about_the_job, job_in_an_ack
from sidecar.work.jobs.spans import begin_job

_DEADLINE_SECONDS = 26 * 3600
# The pauses between polls of one job double, up to this many of the watchdog's ticks.
_LONGEST_PAUSE_TICKS = 10


class Planner(Protocol):
    def plan(self, request: JobRequest) -> Plan: ...

    def key_of(self, provider: str, job_id: str) -> str: ...


class JobService:
    def __init__(
        self,
        kernel: Kernel,
        enforcer: Enforcer,
        planner: Planner,
        tracer: Tracer | None,
        watchdog_tick: float,
        retention: float,
    ) -> None:
        self.ack_part = AckPart(
            "job",
            self._prepare_parking,
            "traced_job_part" if tracer else "job_part",
            lambda value: job_in_an_ack(value).needs(),
            about(maybe(JobRequest), "Hands the work to a provider's job, whose outcome settles the delivery."),
            adds={"job": record(provider="openai", id="batch_42", outcome=Sometimes(maybe(TEXT)))},
            errors=[JobTimedOut],
        )
        self._enforcer = enforcer
        self._tracer = tracer
        self._kernel = kernel
        self._scripts = kernel.scripts
        self._planner = planner
        self._tick = watchdog_tick
        self._retention = retention

    async def register(
        self, request: JobRequest, traceparent: str | None = None, receipt: str | None = None
    ) -> store.Registered:
        registration = self._registration(request, traceparent)
        await self._kernel.gate.require_open()
        return await self._scripts.call(store.REGISTER, registration, receipt)

    async def _prepare_parking(self, value: Raw, ack: Ack) -> object:
        return await self.registration_in(job_in_an_ack(value), ack)

    async def registration_in(self, request: JobRequest, ack: Ack) -> object:
        """For a job that a delivery's work begins."""
        request.tenant = await self._enforcer.tenant_for(request.tenant, ack.claim.head.tenant)
        if self._tracer:
            ack = inside_attempt(self._tracer, ack)
        with about_the_job():
            return self._registration(request, ack.claim.head.traceparent)

    def _registration(self, request: JobRequest, traceparent: str | None) -> dict[str, object]:
        """See `jobs.register` in `job.lua`."""
        plan = self._planner.plan(request)
        of_kind = {"kind": plan.kind, "can_be_polled": plan.can_be_polled, "has_webhook": plan.has_webhook}
        given = {
            **(of_kind if request.kind else {}),
            "run": request.run and str(request.run),
            "type": request.type and str(request.type),
            "sla_ms": _optional(milliseconds, request.sla),
            "deadline_ms": _optional(milliseconds, request.deadline),
            "on_timeout": request.on_timeout,
            "traceparent": None if self._tracer else traceparent,
        }
        usual = {
            "id": str(request.id),
            "tenant": request.tenant and str(request.tenant),
            **of_kind,
            "sla_ms": milliseconds(plan.sla),
            "deadline_ms": milliseconds(_DEADLINE_SECONDS),
            "on_timeout": "alert",
            "tick_ms": milliseconds(self._tick),
            "longest_pause_ms": milliseconds(self._tick * _LONGEST_PAUSE_TICKS),
            "keep_ms": milliseconds(self._retention),
            # Only a new job takes the span: one that is known may have polls beneath its own.
            **(begin_job(self._tracer, traceparent) if self._tracer else {}),
        }
        return {"provider": str(request.provider), "key": plan.key, "given": given, "usual": usual}

    async def show(self, provider: str, job_id: str, wait: float) -> Job:
        key = self._planner.key_of(provider, job_id)

        async def read(if_ended: bool) -> Job | None:
            await self._kernel.gate.require_open()
            return await self._scripts.call(store.READ, {"provider": provider, "key": key, "if_ended": if_ended})

        job = await self._kernel.waiters.until(f"job:{provider}\n{key}", partial(read, True), wait) if wait else None
        job = job or await read(False)
        assert job
        return job

    async def page(self, wanted: JobFilter, after: int, limit: int, newest_first: bool) -> store.JobPage:
        found = store.JobPage([], after)
        while found.cursor is not None and len(found.jobs) < limit:
            args = {"filter": wanted, "after": found.cursor, "newest_first": newest_first}
            page = await self._scripts.call(store.LIST, {**args, "limit": limit - len(found.jobs)})
            found = store.JobPage(found.jobs + page.jobs, page.cursor)
        return found

    async def on_timer(self, _: str) -> None:
        await self._scripts.call(store.TEND)

    async def on_poll_timer(self, provider: str) -> None:
        await self._scripts.call(store.WAKE_POLLER, {"provider": provider})


def _optional(convert: Callable[[float], int], value: float | None) -> int | None:
    return None if value is None else convert(value)
