"""/v1/jobs"""

from sidecar.api.openapi.operations import PAGING, TRACING, Area, Operation, Parameter, made, name, ok, wait
from sidecar.api.openapi.shapes import about, maybe, named, page, record, unset, word
from sidecar.api.openapi.values import FLAG, TEXT, TIME, one_of, payload
from sidecar.core.errors import NotFound
from sidecar.work.jobs.models import JobRequest, OnTimeout, Outcome, Phase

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

AREA = Area(
    "jobs",
    "Long work at a provider. Its end becomes exactly one event.",
    {"provider": name("A configured provider.", "openai"), "id": name("The provider's id for the job.", "batch_42")},
    [
        Operation(
            "POST /v1/jobs",
            "registerJob",
            "Register a provider's job",
            made(_JOB),
            headers=TRACING,
            body=JobRequest,
            example={"provider": "openai", "id": "batch_42", "kind": "batch", "run": "r1", "sla": "5m"},
        ),
        Operation(
            "GET /v1/jobs",
            "listJobs",
            "List jobs",
            ok(page("jobs", _SUMMARY)),
            query={
                "provider": name("Only this one's.", "openai"),
                "state": Parameter(one_of(Phase), "Only those in this state.", "open"),
                "run": name("Only this run's."),
                "newest_first": Parameter(FLAG, "In reverse order."),
                **PAGING,
            },
        ),
        Operation(
            "GET /v1/jobs/{provider}/{id}",
            "getJob",
            "Show a job",
            ok(_JOB),
            query=wait("it has ended"),
            errors=[NotFound],
        ),
    ],
)
