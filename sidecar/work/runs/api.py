"""/v1/runs and /v1/approvals"""

import re
from typing import Annotated

from sidecar.api.call import Answer, Call, created
from sidecar.api.openapi.shapes import Sometimes, about, by_name, maybe, named, page, record, unset, word
from sidecar.api.openapi.values import JSON, LINK, TEXT, TIME, between, matching, payload
from sidecar.api.operation import Operations, Requires, Tag, made, ok
from sidecar.api.params import TRACING, Cursor, Limit, Param, a_choice, a_flag, a_name, a_part, a_wait
from sidecar.api.policy.rights import ANYONE, VIEW, Duty
from sidecar.core.errors import InvalidRequest, NotFound
from sidecar.core.formats.names import shown
from sidecar.core.namespace import random_id
from sidecar.messaging.artifacts.models import UnknownArtifact
from sidecar.work.runs.models import Phase, Resolution, RunConflict, RunRequest, needs_of
from sidecar.work.runs.service import RunService
from sidecar.work.runs.views import approval_view, run_summary

STEERING = Duty("runs")

_VERSION_PATTERN = r"[0-9]{1,16}\.[0-9a-f]{1,16}"
_VERSION = about("1896082200000000.0", "For `if_version`.")
_REJECTION = record(at=TIME, agent=maybe("editor"), error=maybe("Too long."))
_TASK = named(
    "Task",
    record(
        state=word("running", "waiting", "ready", "done", "failed", "skipped", "cancelled"),
        attempt=1,
        agent=maybe("writer"),
        result=payload(None),
        error=unset(TEXT),
        to=maybe("writer"),
        manual=False,
        needs={"type": "array", "items": TEXT, "examples": [[]]},
        ready_at=maybe(TIME),
        started_at=maybe(TIME),
        ended_at=unset(TIME),
        quorum=Sometimes(2),
        clock=Sometimes("draft:1"),
        dead_letter=Sometimes(TEXT),
        job=Sometimes(record(provider="openai", id="batch_42")),
        no_subscriber=Sometimes(about(True, "It is ready, and its subscription does not exist.")),
        result_omitted=Sometimes(about(True, "The reply had no room for it; ask for the task alone.")),
        artifacts=Sometimes([LINK]),
        last_failure=Sometimes(record(at=TIME, attempt=1, agent=maybe("writer"), error=maybe("Out of ink."))),
        retry_at=Sometimes(about(TIME, "When its next attempt may begin.")),
        rejections=Sometimes(about([_REJECTION], "The last 10 times that it was resolved as failed, oldest first.")),
        rejections_omitted=Sometimes(about(1, "How many came before those.")),
    ),
)
_ONE_TASK = ok(record(_TASK, run="r1", name="draft", version=_VERSION, data=Sometimes(JSON)))
_SUMMARY = named(
    "RunSummary",
    record(
        id="r1",
        state=word(*Phase),
        error=unset(TEXT),
        agent="planner",
        trace_id="4bf92f3577b34da6a3ce929d0e0e4736",
        created_at=TIME,
        active_at=TIME,
        ended_at=unset(TIME),
        deadline_at=unset(TIME),
        counts=about(by_name(1, "running"), "Tasks, by state."),
        stalled=unset(record(task="draft", reason="not_taken", subscription="writer", agent=maybe(TEXT), detail=TEXT)),
        failure=unset(record(task="draft", error=maybe(TEXT))),
        version=_VERSION,
    ),
)
_INPUT = JSON | {"examples": [{"topic": "tides"}]}
_RUN = named("Run", record(_SUMMARY, input=Sometimes(_INPUT), tasks=Sometimes(by_name(_TASK, "draft"))))
_APPROVAL = record(
    run="r1",
    task="approve",
    ready_at=TIME,
    needs=["draft"],
    data=payload(None),
    version=_VERSION,
    last_rejection=unset(_REJECTION),
)


def _parse_version(text: str) -> str:
    if not re.fullmatch(_VERSION_PATTERN, text):
        raise ValueError(f"{shown(text)} is not a version from an earlier reply")
    return text


def _parse_count(text: str) -> int:
    if not re.fullmatch("[0-9]{1,5}", text.strip()):
        raise ValueError(f"{shown(text)} is not a number of tasks")
    return int(text)


def _if_version(whose: str) -> Param:
    return Param(
        matching(_VERSION_PATTERN),
        f"Only if this is still the {whose} `version`.",
        parse=_parse_version,
        is_condition=True,
    )


IfRunVersion = Annotated[str | None, _if_version("run's")]
IfTaskVersion = Annotated[str | None, _if_version("task's")]
RunId = Annotated[str, a_name("The run.", "r1")]
TaskName = Annotated[str, a_name("The task.", "draft", noun="task's name")]
UntilEnded = Annotated[float, a_wait("the run has ended")]

operations = Operations(Tag("runs", "Graphs of tasks, each queued once its needs are done."), gate=Requires.BOTH)


@operations(
    "POST /v1/runs",
    "submitRun",
    made(_RUN),
    needs=lambda body: needs_of(body.tasks),
    gate=Requires.AFTER_CHECKS,
    headers=TRACING,
    example={
        "id": "r1",
        "input": {"topic": "tides"},
        "deadline": "2h",
        "tasks": {"draft": {"to": "writer"}, "approve": {"manual": True, "needs": ["draft"]}},
    },
    errors=[RunConflict, UnknownArtifact],
)
async def submit(service: RunService, call: Call, wait: UntilEnded, body: RunRequest) -> Answer:
    """Submit a run.

    A task has `to`, a subscription, or is `manual`. A cycle or an unknown need is a 400.
    """
    if not body.tasks:
        raise InvalidRequest("'tasks': a run needs at least one task.")
    given_id, receipt = body.id or call.idempotency_key, call.receipt
    run_id = str(given_id or random_id())
    is_new = await service.submit(run_id, body, call.traceparent, receipt and f"{receipt}.{run_id}", not given_id)
    return created(await service.show(run_id, wait), is_new)


@operations("GET /v1/runs", "listRuns", ok(page("runs", _SUMMARY)), needs=VIEW)
async def index(
    service: RunService,
    state: Annotated[Phase | None, a_choice(Phase, "Only those in this state.", "running")],
    stalled: Annotated[bool | None, a_flag("Only those that are stalled, or are not.", None)],
    contains: Annotated[str | None, a_part("Only those whose id has this, whatever the case of A to Z.")],
    cursor: Cursor,
    limit: Limit,
) -> object:
    """List runs, newest first."""
    runs, last = await service.page(state, stalled, contains, cursor, limit)
    return {"runs": list(map(run_summary, runs)), "cursor": str(last) if last else None}


# To know a run's id is what it takes to read it.
@operations("GET /v1/runs/{id}", "getRun", ok(_RUN), needs=ANYONE, errors=[NotFound])
async def show(
    service: RunService,
    id: RunId,
    wait: UntilEnded,
    tasks: Annotated[bool, a_flag("False leaves out the tasks and the input.", True)],
    results: Annotated[bool, a_flag("False leaves out their results.", True)],
) -> object:
    """Show a run."""
    return await service.show(id, wait, tasks, results)


@operations("GET /v1/runs/{id}/tasks/{task}", "getTask", _ONE_TASK, needs=ANYONE, errors=[NotFound])
async def show_task(service: RunService, id: RunId, task: TaskName) -> object:
    """Show a task."""
    return await service.show_task(id, task)


@operations("GET /v1/approvals", "listApprovals", ok(page("approvals", _APPROVAL)), needs=STEERING, viewers=True)
async def approvals(service: RunService, cursor: Cursor, limit: Limit) -> object:
    """List the manual tasks that are ready."""
    found = await service.approvals(cursor, limit)
    return {"approvals": list(map(approval_view, found.approvals)), "cursor": found.cursor and str(found.cursor)}


@operations("POST /v1/runs/{id}/cancel", "cancelRun", ok(_RUN), needs=STEERING, errors=[NotFound, RunConflict])
async def cancel(service: RunService, call: Call, id: RunId, if_version: IfRunVersion) -> object:
    """Cancel a run."""
    await service.cancel(id, if_version, call.receipt)
    return await service.show(id, 0)


@operations("POST /v1/runs/{id}/retry", "retryRun", ok(_RUN), needs=STEERING, errors=[NotFound, RunConflict])
async def retry(
    service: RunService,
    call: Call,
    id: RunId,
    if_version: IfRunVersion,
    if_failed: Annotated[
        int | None,
        Param(between(0, 99_999), "Only if so many tasks are failed.", parse=_parse_count, is_condition=True),
    ],
) -> object:
    """Retry its failed and skipped tasks."""
    await service.retry(id, if_version, if_failed, call.receipt)
    return await service.show(id, 0)


@operations(
    "POST /v1/runs/{id}/tasks/{task}/retry", "retryTask", _ONE_TASK, needs=STEERING, errors=[NotFound, RunConflict]
)
async def retry_task(service: RunService, call: Call, id: RunId, task: TaskName, if_version: IfTaskVersion) -> object:
    """Retry one failed task, and those that were skipped for it."""
    await service.retry_task(id, task, if_version, call.receipt)
    return await service.show_task(id, task)


@operations(
    "POST /v1/runs/{id}/tasks/{task}/resolve",
    "resolveTask",
    _ONE_TASK,
    needs=STEERING,
    gate=Requires.AFTER_CHECKS,
    example={"outcome": "done", "result": {"note": "Ready to publish."}},
    more_examples={"refusal": {"outcome": "failed", "error": "Too long."}},
    errors=[NotFound, RunConflict],
)
async def resolve(
    service: RunService, call: Call, id: RunId, task: TaskName, if_version: IfTaskVersion, body: Resolution
) -> object:
    """End a task from outside, as an approval or a repair."""
    await service.resolve(id, task, body, if_version, call.receipt)
    return await service.show_task(id, task)
