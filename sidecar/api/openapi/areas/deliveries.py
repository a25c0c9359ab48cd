"""Taking deliveries and settling them."""

from sidecar.api.openapi.areas.events import EVENT, NEW_EVENT, REFUSALS
from sidecar.api.openapi.operations import COUNT, PAGING, Area, Operation, Parameter, Reply, name, ok, wait
from sidecar.api.openapi.problems import PROBLEM
from sidecar.api.openapi.shapes import Schema, Sometimes, about, by_name, maybe, named, page, record, shape, unset
from sidecar.api.openapi.values import (
    A_DELIVERY,
    FENCE,
    JSON,
    LINK,
    SEQUENCE,
    TEXT,
    TIME,
    TIMEOUT,
    TRACEPARENT,
    URIS,
    WAIT,
    batch,
    matching,
    payload,
)
from sidecar.core.errors import Draining, NotFound
from sidecar.messaging.queues.models import DeliveryLost, Extend, Nack
from sidecar.work.jobs.models import JobRequest, JobTimedOut
from sidecar.work.leases.models import LeaseLost
from sidecar.work.runs.models import RunConflict, TaskRequest
from sidecar.work.state.models import PatchMismatch, RevisionMismatch
from sidecar.work.state.writes import WriteInAck

_ID = matching("[0-9a-f]{32}")
# One for each `AckPart`.
_PARTS: dict[str, Schema] = {
    "result": about(JSON, "Any JSON. Only a task's is kept."),
    "emit": about(maybe(batch(NEW_EVENT)), "Events to publish. They get `cause`, and inherit `run` and the trace."),
    "state": about(maybe(batch(WriteInAck)), "Each has a `value`, or a patch's operations, or `delete`."),
    "tasks": about(maybe({"type": "object", "additionalProperties": shape(TaskRequest)}), "Added to the task's run."),
    "artifacts": maybe(URIS),
    "job": about(maybe(JobRequest), "Hands the work to a provider's job, whose outcome settles the delivery."),
}
_ACK: Schema = {"type": "object", "properties": _PARTS, "additionalProperties": False}
_ACK_IN_BATCH = _ACK | {"properties": {"id": _ID, **_PARTS}, "required": ["id"]}

_ATTEMPT = record(id=A_DELIVERY, subscription="writer", attempt=1, fence=FENCE, expires_at=TIME)
_DELIVERY = named(
    "Delivery",
    record(
        _ATTEMPT,
        event=EVENT,
        input=Sometimes(about(JSON, "For a task, its run's input.")),
        results=Sometimes(about(by_name(payload("A first draft."), "draft"), "For a task, those of its needs.")),
        artifacts=Sometimes([LINK]),
        traceparent=Sometimes(about(TRACEPARENT, "With traces on, the parent for the agent's own spans.")),
    ),
)
_CLAIM = named(
    "Claim",
    record(
        _ATTEMPT,
        agent="writer",
        since=TIME,
        run=maybe("r1"),
        event=record(id="q-17", type="research.done", subject=unset(TEXT), sequence=SEQUENCE),
        progress=payload({"pages": 3}),
    ),
)
_ACKED = record(
    duplicate=False,
    emitted=about(["7d1f3a9c"], "The ids of the events in `emit`."),
    revisions=Sometimes(about([8], "Those of the writes in `state`.")),
    job=Sometimes(record(provider="openai", id="batch_42", outcome=Sometimes(maybe(TEXT)))),
)
_NEXT_ONES = Sometimes(about([_DELIVERY], "With `next`."))
_EACH_ACKED = {
    "anyOf": [record(_ACKED, id=A_DELIVERY, status=200), record(PROBLEM, id=TEXT) | {"additionalProperties": True}]
}

_TERMS = {
    "max": Parameter(COUNT | {"default": 1}, "The most deliveries to take.", 1),
    "ttl": Parameter(TIMEOUT, "How long they stay claimed, instead of `ack_timeout`."),
}
_THEN = {"next": Parameter(WAIT, "Then wait this long for more deliveries, which saves a round trip.", 30), **_TERMS}
_GONE = (NotFound, DeliveryLost)

AREA = Area(
    "deliveries",
    "An event, claimed by one agent for one attempt.",
    {
        "name": name("The subscription.", "writer"),
        "id": Parameter(_ID, "The delivery's `id`, not its event's.", A_DELIVERY),
    },
    [
        Operation(
            "POST /v1/subscriptions/{name}/next",
            "takeDeliveries",
            "Take deliveries, by long poll",
            ok(record(deliveries=[_DELIVERY]), "Empty if the wait ended."),
            query={**wait("there is one"), **_TERMS},
            errors=[NotFound, Draining],
        ),
        Operation(
            "GET /v1/subscriptions/{name}/stream",
            "streamDeliveries",
            "Take deliveries as a stream",
            {200: Reply("They stay claimed only while the connection lasts.", events={"delivery": _DELIVERY})},
            query={"max": Parameter(COUNT | {"default": 1}, "The most that are unsettled at a time.", 1)},
            errors=[NotFound, Draining],
        ),
        Operation(
            "POST /v1/deliveries/{id}/ack",
            "ack",
            "Complete a delivery",
            ok(record(_ACKED, deliveries=_NEXT_ONES)),
            note="One transaction: the whole body takes effect once, or none does and the delivery stays claimed.",
            query=_THEN,
            body=named("Ack", _ACK),
            example={
                "result": "A first draft.",
                "emit": [{"type": "draft.done", "data": {"words": 800}}],
                "state": [{"space": "totals", "key": "drafts", "incr": {"count": 1}}],
            },
            more_examples={
                "more tasks": {"tasks": {"proofread": {"to": "critic"}}, "artifacts": ["s3://drafts/1.md"]},
                "park on a job": {"job": {"provider": "openai", "id": "batch_42", "kind": "batch"}},
            },
            errors=[*_GONE, *REFUSALS, RunConflict, LeaseLost, PatchMismatch, RevisionMismatch, JobTimedOut],
        ),
        Operation(
            "POST /v1/acks",
            "ackMany",
            "Complete many deliveries",
            ok(
                record(acks=[_EACH_ACKED], deliveries=_NEXT_ONES), "Each is its own transaction, with its own `status`."
            ),
            query={**_THEN, "subscription": name("Where `next` takes from.", "writer")},
            body=batch(named("AckInBatch", _ACK_IN_BATCH)),
            example=[{"id": A_DELIVERY, "result": "A first draft."}],
        ),
        Operation(
            "POST /v1/deliveries/{id}/nack",
            "nack",
            "Give a delivery back",
            ok(record(duplicate=False, dead=False)),
            note="`retry` costs an attempt, `busy` does not, and `dead` gives up now.",
            body=Nack,
            example={"error": "The model timed out.", "delay": "30s"},
            errors=_GONE,
        ),
        Operation(
            "POST /v1/deliveries/{id}/extend",
            "extend",
            "Keep a delivery claimed",
            ok(record(expires_at=TIME)),
            body=Extend,
            example={"ttl": "2m", "progress": {"pages": 3}},
            errors=_GONE,
        ),
        Operation(
            "GET /v1/deliveries",
            "listDeliveries",
            "See who holds what",
            ok(page("deliveries", _CLAIM)),
            query={"subscription": name("Only this one's.", "writer"), "run": name("Only this run's."), **PAGING},
            errors=[NotFound],
        ),
    ],
)
