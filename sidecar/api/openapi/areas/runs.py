"""/v1/runs"""

from sidecar.api.openapi.operations import PAGING, TRACING, Area, Operation, Parameter, made, name, ok, wait
from sidecar.api.openapi.shapes import Sometimes, about, by_name, maybe, named, page, record, unset, word
from sidecar.api.openapi.values import FLAG, JSON, LINK, TEXT, TIME, one_of, payload
from sidecar.core.errors import NotFound
from sidecar.messaging.artifacts.models import UnknownArtifact
from sidecar.work.runs.models import Phase, Resolution, RunConflict, RunRequest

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
    ),
)
_ONE_TASK = ok(record(_TASK, run="r1", name="draft", data=Sometimes(JSON)))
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
    ),
)
_INPUT = JSON | {"examples": [{"topic": "tides"}]}
_RUN = named("Run", record(_SUMMARY, input=Sometimes(_INPUT), tasks=Sometimes(by_name(_TASK, "draft"))))
_APPROVAL = record(run="r1", task="approve", ready_at=TIME, needs=["draft"], data=payload(None))
_ONE = "/v1/runs/{id}"

AREA = Area(
    "runs",
    "Graphs of tasks, each queued once its needs are done.",
    {"id": name("The run.", "r1"), "task": name("The task.", "draft")},
    [
        Operation(
            "POST /v1/runs",
            "submitRun",
            "Submit a run",
            made(_RUN),
            note="A task has `to`, a subscription, or is `manual`. A cycle or an unknown need is a 400.",
            query=wait("the run has ended"),
            headers=TRACING,
            body=RunRequest,
            example={
                "id": "r1",
                "input": {"topic": "tides"},
                "deadline": "2h",
                "tasks": {"draft": {"to": "writer"}, "approve": {"manual": True, "needs": ["draft"]}},
            },
            errors=[RunConflict, UnknownArtifact],
        ),
        Operation(
            "GET /v1/runs",
            "listRuns",
            "List runs, newest first",
            ok(page("runs", _SUMMARY)),
            query={
                "state": Parameter(one_of(Phase), "Only those in this state.", "running"),
                "stalled": Parameter(FLAG, "Only those that are stalled, or are not."),
                **PAGING,
            },
        ),
        Operation(
            f"GET {_ONE}",
            "getRun",
            "Show a run",
            ok(_RUN),
            query={
                **wait("the run has ended"),
                "tasks": Parameter(FLAG | {"default": True}, "False leaves out the tasks and the input."),
                "results": Parameter(FLAG | {"default": True}, "False leaves out their results."),
            },
            errors=[NotFound],
        ),
        Operation(
            "GET /v1/approvals",
            "listApprovals",
            "List the manual tasks that are ready",
            ok(page("approvals", _APPROVAL)),
            query=PAGING,
        ),
        Operation(f"POST {_ONE}/cancel", "cancelRun", "Cancel a run", ok(_RUN), errors=[NotFound]),
        Operation(
            f"POST {_ONE}/retry",
            "retryRun",
            "Retry its failed and skipped tasks",
            ok(_RUN),
            errors=[NotFound, RunConflict],
        ),
        Operation(f"GET {_ONE}/tasks/{{task}}", "getTask", "Show a task", _ONE_TASK, errors=[NotFound]),
        Operation(
            f"POST {_ONE}/tasks/{{task}}/resolve",
            "resolveTask",
            "End a task from outside, as an approval or a repair",
            _ONE_TASK,
            body=Resolution,
            example={"outcome": "done", "result": {"note": "Ready to publish."}},
            more_examples={"refusal": {"outcome": "failed", "error": "Too long."}},
            errors=[NotFound, RunConflict],
        ),
    ],
)
