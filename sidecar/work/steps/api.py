"""A delivery's steps, a task's, and the work that is suspended."""

from typing import Annotated

import orjson
from msgspec import Raw

from sidecar.api.call import Call, json_answer
from sidecar.api.openapi.shapes import Schema, Sometimes, about, by_name, maybe, named, page, record, shape, unset, word
from sidecar.api.openapi.values import JSON, NAME, SEQUENCE, TEXT, TIME, TIMEOUT, WAIT, payload
from sidecar.api.operation import Operations, Reply, Requires, Tag, ok
from sidecar.api.params import Cursor, Limit, NameCursor, a_name
from sidecar.api.policy.rights import ANYONE, VIEW
from sidecar.core.errors import NotFound, UpgradePending
from sidecar.core.formats.documents import as_object
from sidecar.messaging.artifacts.models import UnknownArtifact
from sidecar.messaging.queues.api.deliveries import DeliveryId, to_settle
from sidecar.messaging.queues.models import DeliveryLost
from sidecar.messaging.queues.settling import Settler
from sidecar.work.jobs.models import JobRequest
from sidecar.work.runs.api import WAITING_FOR, RunId, TaskName
from sidecar.work.runs.models import RunConflict, RunRequest, TaskRequest
from sidecar.work.steps.models import KINDS, MOST_STEPS, RESULT_BYTES, EventFilter, Sleep
from sidecar.work.steps.reading import HistoryView, StepReader
from sidecar.work.steps.service import StepService

_NAMES = {"type": "array", "items": NAME, "maxItems": MOST_STEPS}
_ONLY_AN_ID = record(id=NAME) | {"additionalProperties": False}
_REQUEST = named(
    "StepRequest",
    {
        "type": "object",
        "description": f"A new step has one of {', '.join(KINDS)}. Later, only `wait` and `suspend` are read.",
        "properties": {
            "result": about(JSON, "Ends at once, with this value."),
            "sleep": about(Sleep.schema, "Ends after this long, or at this time."),
            "event": about(EventFilter, "Ends with the first such event since this work's own."),
            "ask": about(TaskRequest, "Ends with a child run of this one task."),
            "approval": about(JSON, "Ends with a child run of one manual task, which has this as its `data`."),
            "run": about({"anyOf": [shape(RunRequest), _ONLY_AN_ID]}, "Ends with this child run, or existing run."),
            "job": about(JobRequest, "Ends with this job of a provider."),
            "all": about(_NAMES, "Ends when all of these steps have."),
            "any": about(_NAMES, "Ends when one of these steps has, with its name."),
            "timeout": about(TIMEOUT, "The step then ends as `timed_out`, and its child run is cancelled."),
            "wait": about(WAIT, "Keep the claim, and wait this long in place first."),
            "suspend": about({"type": "boolean", "default": True}, "With false, the step only starts."),
            "detach": about({"type": "boolean", "default": False}, "The child run outlives a cancel of this work."),
            "caller": about({"type": "boolean", "default": False}, "The approval is a question for the A2A caller."),
        },
        "additionalProperties": False,
    },
)
_STATE = record(
    state=word("done", "failed", "timed_out", "waiting", "cancelled"),
    result=payload({"charge": "ch_1"}),
    error=unset(TEXT),
)
_STEP = named("Step", record(_STATE, result_omitted=Sometimes(about(True, "Past 1 MiB of results."))))
IN_A_DELIVERY = {"steps": about(by_name(_STEP, "charge"), "If its work has any.")}
_TASK_STEP = named(
    "TaskStep",
    record(
        _STEP,
        name="charge",
        kind=word(*KINDS),
        attempt=about(1, "The one that began it."),
        started_at=TIME,
        ended_at=maybe(TIME),
        until=about(unset(TIME), "The end of its sleep, or its timeout."),
        replays=about(0, "Later calls that were answered from its record."),
        replayed_at=about(unset(TIME), "The latest of those."),
        run=about(unset(TEXT), "The run that it ends with."),
        child=about(False, "Whether it began that run."),
        event=unset(record(type="order.paid", subject=maybe("order-17"), run=unset(TEXT))),
        job=unset(record(provider="openai", id="batch_42")),
    ),
)
_SUSPENDED = named(
    "SuspendedWork",
    record(
        subscription="writer",
        run=maybe("r1"),
        task=maybe("draft"),
        attempt=1,
        since=TIME,
        event=record(id="q-17", type="order.placed", subject=unset(TEXT), sequence=SEQUENCE),
        waiting_for=WAITING_FOR,
    ),
)
StepName = Annotated[str, a_name("The step.", "charge", noun="step's name")]

operations = Operations(Tag("steps", "Named results that outlive an attempt."), gate=Requires.BOTH, before_use=True)


def _history(views: list[HistoryView]) -> Schema:
    on_first_page = {name: Sometimes(it) for view in views for name, it in view.adds.items()}
    return record(page("steps", _TASK_STEP), **on_first_page)


@operations(
    "POST /v1/deliveries/{id}/steps/{name}",
    "takeStep",
    {
        200: Reply("It has ended.", record(_STATE, replayed=about(False, "An earlier call had begun it."))),
        202: Reply(
            "It is open. If `suspended`, the delivery is over, and the work is dispatched again when the step ends.",
            record(state=word("waiting"), suspended=True),
        ),
    },
    needs=to_settle,
    gate=Requires.AFTER_CHECKS,
    body=_REQUEST,
    most_bytes=RESULT_BYTES + 4096,
    example={"result": {"charge": "ch_1"}},
    more_examples={
        "sleep": {"sleep": "3d"},
        "wait for an event": {"event": {"type": "order.paid", "subject": "order-17"}, "timeout": "1h"},
        "ask another agent": {"ask": {"to": "critic", "data": "A first draft."}, "wait": 30},
    },
    errors=[NotFound, DeliveryLost, RunConflict, UnknownArtifact, UpgradePending],
)
async def take(
    service: StepService, reader: StepReader, settler: Settler, call: Call, id: DeliveryId, name: StepName, body: Raw
) -> object:
    """Take a step.

    A step that has ended answers from the record, in whichever attempt.

    A delivery that has only expired still records. After a suspension, the same call gets the same 202 for 15 minutes.
    After a 400, 404, 413 or `run_conflict`, the delivery stays claimed. Under a policy, a new step needs the right for
    what it does: `read`, `tasks` or `providers`.

    An `event` step keeps a copy of its event, and one that was logged before the timeout was acted on wins. A task's
    event and a dead letter's retry match none. At most 100 arrangements of wildcards may be open in a namespace: `a.*`
    and `b.*` are one, and a `subject` or a `run` makes another.

    The task of an `ask` or an `approval` has the step's name. A child that fails or is cancelled fails the step. The
    result of `run` is `{id, state, results}` even then, with the results of the done tasks that no other needs; past 16
    MiB the step fails as `too_large`. If the step is forgotten and taken again, a chosen `id` gets a suffix such as
    `-7`. A `job` fails unless it has succeeded, and its result is its event's `data`.

    `all` and `any` name steps that exist. They are `done` however those ended, and cancel none of them. A piece of work
    may have 100 open, with 1 MiB of names together. One is forgotten with any step that it names.
    """
    fields, receipt = as_object(body), call.receipt
    await settler.require_settleable(id)
    taken = await service.take(id, name, fields, receipt)
    if taken.is_stored:
        return {"state": "done", "result": orjson.Fragment(bytes(fields["result"])), "error": None, "replayed": False}
    step = taken.step
    if step is None or step.state == "waiting":
        return json_answer({"state": "waiting", "suspended": taken.suspended}, 202)
    return await reader.view(step) | {"replayed": taken.replayed}


@operations(
    "GET /v1/deliveries/{id}/steps/{name}",
    "getStep",
    ok(_STATE),
    needs=to_settle,
    gate=Requires.AFTER_CHECKS,
    errors=[NotFound, DeliveryLost],
)
async def show(reader: StepReader, settler: Settler, id: DeliveryId, name: StepName) -> object:
    """Show a step, with its whole result."""
    await settler.require_settleable(id)
    return await reader.one(id, name)


@operations("GET /v1/runs/{id}/tasks/{task}/steps", "listTaskSteps", ok(_history), needs=ANYONE, errors=[NotFound])
async def of_task(reader: StepReader, id: RunId, task: TaskName, cursor: Cursor, limit: Limit) -> object:
    """List a task's steps, in the order in which they began.

    The first page also has all its recorded calls.
    """
    return await reader.of_task(id, task, cursor, limit)


@operations("GET /v1/suspended", "listSuspended", ok(page("suspended", _SUSPENDED)), needs=VIEW)
async def suspended(
    reader: StepReader,
    subscription: Annotated[str | None, a_name("Only this one's.", "writer")],
    run: Annotated[str | None, a_name("Only this run's.")],
    cursor: NameCursor,
    limit: Limit,
) -> object:
    """List the work that is suspended, with what it waits for."""
    return await reader.suspended(subscription, run, cursor, limit)
