"""/v1/jobs"""

from typing import Annotated

from sidecar.api.call import Answer, Call, created
from sidecar.api.openapi.shapes import about, maybe, named, page, record, unset, word
from sidecar.api.openapi.values import TEXT, TIME, payload
from sidecar.api.operation import Operations, Requires, Tag, made, ok
from sidecar.api.params import TRACING, Cursor, Limit, a_choice, a_flag, a_name, a_part, a_wait
from sidecar.api.policy.rights import VIEW
from sidecar.core.errors import NotFound
from sidecar.work.jobs.models import PROVIDERS, JobFilter, JobRequest, OnTimeout, Outcome, Phase
from sidecar.work.jobs.service import JobService

_SUMMARY = named(
    "JobSummary",
    record(
        provider="openai",
        id="batch_42",
        kind="batch",
        state=word(*Phase),
        outcome=unset(word(*Outcome)),
        via=about(unset(TEXT), "What brought the news, such as `webhook` or `poll`."),
        failed_items=unset(0),
        status=about(maybe("in_progress"), "In the provider's words."),
        error=about(unset(record(status=maybe(503), message=TEXT)), "Why the last poll told nothing."),
        run=maybe("r1"),
        task=unset(TEXT),
        tenant=unset("acme"),
        type=unset(TEXT),
        agent="writer",
        on_timeout=word(*OnTimeout),
        overdue=False,
        polls=1,
        parked=about(0, "Deliveries that wait for it."),
        created_at=TIME,
        sla_at=TIME,
        deadline_at=TIME,
        polled_at=maybe(TIME),
        next_poll_at=maybe(TIME),
        ended_at=unset(TIME),
    ),
)
_JOB = named("Job", record(_SUMMARY, payload=about(payload(None), "What the provider sent at its end.")))

operations = Operations(Tag("jobs", "Long work at a provider. Its end becomes exactly one event."), gate=Requires.BOTH)


@operations(
    "POST /v1/jobs",
    "registerJob",
    made(_JOB),
    needs=lambda body: body.needs(),
    gate=Requires.AFTER_CHECKS,
    headers=TRACING,
    example={"provider": "openai", "id": "batch_42", "kind": "batch", "run": "r1", "sla": "5m"},
)
async def register(service: JobService, call: Call, body: JobRequest) -> Answer:
    """Register a provider's job.

    For a known job that is still open, it changes the fields that it gives. A webhook that came up to 26 hours earlier
    counts. A job that is registered again after its retention, but within the dedup window, has no second event.
    """
    body.tenant = await call.caller.tenant_for(body.tenant)
    registered = await service.register(body, call.traceparent, call.receipt)
    return created(registered.job.whole_view(), registered.is_new)


@operations("GET /v1/jobs", "listJobs", ok(page("jobs", _SUMMARY)), needs=VIEW)
async def index(
    service: JobService,
    provider: Annotated[str | None, a_name("Only this one's.", "openai")],
    state: Annotated[Phase | None, a_choice(Phase, "Only those in this state.", "open")],
    run: Annotated[str | None, a_name("Only this run's.")],
    id: Annotated[str | None, a_name("Only those with this id, at any provider.")],
    contains: Annotated[str | None, a_part("Only those whose id has this, whatever the case of A to Z.", "batch")],
    overdue: Annotated[bool, a_flag("Only those that have passed their deadline and were announced as overdue.")],
    newest_first: Annotated[bool, a_flag("In reverse order.")],
    cursor: Cursor,
    limit: Limit,
) -> object:
    """List jobs.

    Oldest first, and without payloads.
    """
    found = await service.page(JobFilter(provider, state, run, id, contains, overdue), cursor, limit, newest_first)
    return {"jobs": [job.view() for job in found.jobs], "cursor": found.cursor and str(found.cursor)}


@operations(
    "GET /v1/jobs/{provider}/{id}", "getJob", ok(_JOB), needs=PROVIDERS.of("provider"), viewers=True, errors=[NotFound]
)
async def show(
    service: JobService,
    provider: Annotated[str, a_name("A configured provider.", "openai")],
    id: Annotated[str, a_name("The provider's id for the job.", "batch_42", noun="id", pattern=".+")],
    wait: Annotated[float, a_wait("it has ended")],
) -> object:
    """Show a job."""
    return (await service.show(provider, id, wait)).whole_view()
