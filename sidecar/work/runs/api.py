"""/v1/runs and /v1/approvals"""

import re
from typing import Annotated

from sidecar.api.call import Answer, Call, created
from sidecar.api.openapi.shapes import Sometimes, about, by_name, maybe, named, page, record, unset, word
from sidecar.api.openapi.values import JSON, LINK, TEXT, TIME, between, matching, payload
from sidecar.api.operation import Operations, Requires, Tag, made, ok
from sidecar.api.params import TRACING, Cursor, Limit, Param, a_choice, a_flag, a_name, a_part, a_wait
from sidecar.api.policy.rights import ANYONE, VIEW, Duty
from sidecar.core.errors import InvalidRequest, NotFound, UpgradePending
from sidecar.core.formats.names import shown
from sidecar.core.formats.times import parse_moment, parse_time
from sidecar.core.kernel import Kernel
from sidecar.core.namespace import random_id
from sidecar.messaging.artifacts.models import UnknownArtifact
from sidecar.work.runs.models import (
    MOST_LABELS,
    ForkRequest,
    Phase,
    Resolution,
    RunConflict,
    RunFilter,
    RunRequest,
    RunRetry,
    TaskRetry,
    check_label,
    needs_of,
)
from sidecar.work.runs.service import RunService
from sidecar.work.runs.views import approval_view, run_summary
from sidecar.work.usage.shapes import USAGE

STEERING = Duty("runs", allows="Cancelling, retrying, forking and resolving, and so answering approvals")

_VERSION_PATTERN = r"[0-9]{1,16}\.[0-9a-f]{1,16}"
_VERSION = about("1896082200000000.0", "For `if_version`. A task's changes with its state, and a run's with any retry.")
_REJECTION = record(at=TIME, agent=maybe("editor"), error=maybe("Too long."), resolved_by=Sometimes("Ada"))
WAITING_FOR = named(
    "WaitingFor",
    record(
        step="payment",
        kind=word("event", "sleep", "ask", "approval", "run", "job", "all", "any"),
        since=about(TIME, "When the step began."),
        until=about(maybe(TIME), "The end of its sleep, or its timeout."),
        event=Sometimes(record(type="order.paid", subject=maybe("order-17"), run=unset(TEXT))),
        run=Sometimes(about("r2", "The run that it ends with.")),
        job=Sometimes(record(provider="openai", id="batch_42")),
    ),
)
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
        usage=USAGE,
        region=Sometimes(about("sin", "Where it is worked, if it names a region.")),
        remote_run=Sometimes(about(TEXT, "The remote run that works it in that region, once it has arrived.")),
        quorum=Sometimes(2),
        clock=Sometimes(about("draft:1", "An entry for it and each task before it; left out past 256.")),
        dead_letter=Sometimes(TEXT),
        job=Sometimes(record(provider="openai", id="batch_42")),
        waiting_for=Sometimes(WAITING_FOR),
        no_subscriber=Sometimes(about(True, "It is ready, and its subscription does not exist.")),
        result_omitted=Sometimes(about(True, "The reply had no room for it; ask for the task alone.")),
        artifacts=Sometimes([LINK]),
        last_failure=Sometimes(record(at=TIME, attempt=1, agent=maybe("writer"), error=maybe("Out of ink."))),
        last_error=Sometimes(about("Out of ink.", "While it waits for its next attempt.")),
        delay=Sometimes(about({"type": "number"}, "In seconds.")),
        delayed_until=Sometimes(about(TIME, "When its `delay` ends.")),
        timeout=Sometimes(about({"type": "number"}, "In seconds.")),
        max_attempts=Sometimes(3),
        when=Sometimes(word("ended", "finally")),
        cancel_rest=Sometimes(True),
        undo=Sometimes(record(to="refunds", data=Sometimes(JSON))),
        resolved_by=Sometimes(about("Ada", "The `by` of its `resolve`.")),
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
        stalled=unset(
            record(
                task="draft",
                reason="not_taken",
                subscription="writer",
                region=Sometimes(TEXT),
                agent=maybe(TEXT),
                detail=TEXT,
            )
        ),
        failure=unset(record(task="draft", error=maybe(TEXT))),
        version=_VERSION,
        labels=by_name("acme", "customer"),
        tenant=unset("acme"),
        parent=unset(record(run=maybe("r0"), task=maybe("plan"), step=maybe("research"))),
        undo=about(unset(TEXT), "The child run that undoes its tasks."),
        forked_from=unset(TEXT),
        usage=USAGE,
        max_cost=about(unset(5.0), "The cap on its `usage`, which includes that of its descendants."),
        capped=about(False, "It has reached its cap, and its work waits for a higher one."),
        home=Sometimes(about(record(region=TEXT, run=TEXT, task=TEXT), "For a remote run, the task that it works.")),
    ),
)
_INPUT = JSON | {"examples": [{"topic": "tides"}]}
_UNTOLD = Sometimes(about(["sin"], "Only in the answer to a change of its cap: the regions that could not be told."))
RUN = named(
    "Run",
    record(_SUMMARY, input=Sometimes(_INPUT), tasks=Sometimes(by_name(_TASK, "draft")), regions_pending=_UNTOLD),
)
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


def _parse_label(text: str) -> str:
    name, colon, value = text.partition(":")
    if not colon:
        raise ValueError(f"{shown(text)} is not name:value")
    check_label(name, value)
    return text


def _a_moment(description: str) -> Param:
    return Param(TEXT, f"{description} An RFC 3339 or Unix time, or a duration for that long ago.", parse=parse_moment)


def _in_ms(moment: str | float | None, now: float) -> int | None:
    if moment is None:
        return None
    return round((parse_time(moment) if isinstance(moment, str) else now - moment) * 1000)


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
    made(RUN),
    needs=lambda body: needs_of(body.tasks),
    gate=Requires.AFTER_CHECKS,
    headers=TRACING,
    example={
        "id": "r1",
        "input": {"topic": "tides"},
        "deadline": "2h",
        "tasks": {"draft": {"to": "writer"}, "approve": {"manual": True, "needs": ["draft"]}},
    },
    errors=[RunConflict, UnknownArtifact, UpgradePending],
)
async def submit(service: RunService, call: Call, wait: UntilEnded, body: RunRequest) -> Answer:
    """Submit a run.

    A task has `to`, a subscription, or is `manual`. A cycle or an unknown need is a 400.

    The same `id` again is a 200, or a 409 if the body differs.
    """
    given_id, receipt = body.id or call.idempotency_key, call.receipt
    run_id = str(given_id or random_id())
    body.tenant = await call.caller.tenant_for(body.tenant)
    is_new = await service.submit(run_id, body, call.traceparent, receipt and f"{receipt}.{run_id}", not given_id)
    return created(await service.show(run_id, wait), is_new)


@operations("GET /v1/runs", "listRuns", ok(page("runs", _SUMMARY)), needs=VIEW)
async def index(
    service: RunService,
    kernel: Kernel,
    state: Annotated[Phase | None, a_choice(Phase, "Only those in this state.", "running")],
    stalled: Annotated[bool | None, a_flag("Only those that are stalled, or are not.", None)],
    capped: Annotated[bool | None, a_flag("Only those that have reached their cap, or have not.", None)],
    has_cap: Annotated[bool | None, a_flag("Only those that are running with a `max_cost`, or the others.", None)],
    contains: Annotated[str | None, a_part("Only those whose id has this, whatever the case of A to Z.")],
    label: Annotated[
        list[str] | None,
        Param(
            {"type": "array", "items": TEXT, "maxItems": MOST_LABELS},
            "Only those with this label, as `name:value`. Repeat it for those that have several.",
            parse=_parse_label,
            has_commas=True,
        ),
    ],
    parent: Annotated[str | None, a_name("Only this run's children.")],
    tenant: Annotated[str | None, a_name("Only this tenant's.")],
    since: Annotated[str | float | None, _a_moment("Only those created then or later.")],
    until: Annotated[str | float | None, _a_moment("Only those created before then.")],
    cursor: Cursor,
    limit: Limit,
) -> object:
    """List runs, newest first.

    All filters but `contains` and the flags with `false` use an index. Only a search for labels that are each common,
    but seldom on one run, grows with the number of runs.
    """
    labels, now = list(dict.fromkeys(label or ())), kernel.now()
    if len(labels) > MOST_LABELS:
        raise InvalidRequest(f"The query parameter 'label': no run has more than {MOST_LABELS}.")
    times = _in_ms(since, now), _in_ms(until, now)
    wanted = RunFilter(state, stalled, contains, labels, parent, *times, tenant, capped, has_cap)
    runs, last = await service.reader.page(wanted, cursor, limit)
    return {"runs": list(map(run_summary, runs)), "cursor": str(last) if last else None}


# To know a run's id is what it takes to read it.
@operations("GET /v1/runs/{id}", "getRun", ok(RUN), needs=ANYONE, errors=[NotFound])
async def show(
    service: RunService,
    id: RunId,
    wait: UntilEnded,
    tasks: Annotated[bool, a_flag("False leaves out the tasks and the input.", True)],
    results: Annotated[bool, a_flag("False leaves out their results.", True)],
) -> object:
    """Show a run.

    Past 16 MiB of results, a task has `result_omitted`. What a sidecar of the first release handled may be missing from
    `last_failure`, `retry_at` and `rejections`.
    """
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


@operations("POST /v1/runs/{id}/cancel", "cancelRun", ok(RUN), needs=STEERING, errors=[NotFound, RunConflict])
async def cancel(service: RunService, call: Call, id: RunId, if_version: IfRunVersion) -> object:
    """Cancel a run.

    Its deliveries are lost at once, and its descendants are cancelled shortly after. A failed run stays `failed`.
    """
    await service.cancel(id, if_version, call.receipt)
    return await service.show(id, 0)


@operations(
    "POST /v1/runs/{id}/retry",
    "retryRun",
    ok(RUN),
    needs=STEERING,
    is_body_optional=True,
    example={},
    errors=[NotFound, RunConflict, UpgradePending],
)
async def retry(
    service: RunService,
    call: Call,
    id: RunId,
    if_version: IfRunVersion,
    if_failed: Annotated[
        int | None,
        Param(between(0, 99_999), "Only if so many tasks are failed.", parse=_parse_count, is_condition=True),
    ],
    body: RunRetry,
) -> object:
    """Retry its failed and skipped tasks.

    With `tasks`, only those failed ones, and the ones that were skipped for them.

    A done run stays as it is, and a cancelled or undone one is a 409. A done task is never worked again, nor one that
    `cancel_rest` has ended.
    """
    await service.retry(id, body, if_version, if_failed, call.receipt)
    return await service.show(id, 0)


@operations(
    "POST /v1/runs/{id}/fork",
    "forkRun",
    made(RUN),
    needs=STEERING,
    headers=TRACING,
    example={"from": ["draft"], "id": "r2"},
    errors=[NotFound, RunConflict, UpgradePending],
)
async def fork(service: RunService, call: Call, id: RunId, wait: UntilEnded, body: ForkRequest) -> Answer:
    """Make a new run from this one.

    The tasks in `from`, undone ones and all after them are worked afresh. Other done tasks keep their results.
    It has the same cap, with nothing spent, so to fork a run that is under one takes the duty `caps` too.

    It has the same labels, artifacts and length of deadline, but its own trace and event ids, and no parent. The first
    run may still be running. Kept tasks are undone if the fork fails. An undo run cannot be forked. With an `input`, it
    needs the rights to submit its tasks.
    """
    given_id, receipt = body.id or call.idempotency_key, call.receipt
    run_id = str(given_id or random_id())
    is_new = await service.fork(id, run_id, body, call, receipt and f"{receipt}.{run_id}", not given_id)
    return created(await service.show(run_id, wait), is_new)


@operations(
    "POST /v1/runs/{id}/tasks/{task}/retry",
    "retryTask",
    _ONE_TASK,
    needs=STEERING,
    example={},
    errors=[NotFound, RunConflict],
)
async def retry_task(
    service: RunService, call: Call, id: RunId, task: TaskName, if_version: IfTaskVersion, body: TaskRetry
) -> object:
    """Retry one failed task, and those that were skipped for it."""
    await service.retry_task(id, task, body, if_version, call.receipt)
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
    """End a task from outside, as an approval or a repair.

    It must be ready or running.
    """
    await service.resolve(id, task, body, if_version, call.receipt)
    return await service.show_task(id, task)
