"""Deliveries and acks in the OpenAPI document, with the fields that other features add to them."""

from sidecar.api.openapi.shapes import Schema, Sometimes, about, maybe, named, record, unset
from sidecar.api.openapi.values import A_DELIVERY, FENCE, PROBLEM, SEQUENCE, TEXT, TIME, batch, matching, payload
from sidecar.api.operation import Errors
from sidecar.core.errors import NotFound, UpgradePending
from sidecar.core.kernel import Kernel
from sidecar.messaging.events.service import PublishStep
from sidecar.messaging.events.shapes import EVENT
from sidecar.messaging.queues.extensions import AckPart, DeliveryView
from sidecar.messaging.queues.models import BacklogFull, DeliveryLost

ID = matching("[0-9a-f]{32}")
_ATTEMPT = record(id=A_DELIVERY, subscription="writer", attempt=1, fence=FENCE, expires_at=TIME)


def _delivery(views: list[DeliveryView]) -> Schema:
    return record(_ATTEMPT, event=EVENT, **{name: Sometimes(it) for view in views for name, it in view.adds.items()})


def _ack(parts: list[AckPart]) -> Schema:
    return {"type": "object", "properties": {it.field: it.schema for it in parts}, "additionalProperties": False}


def _ack_in_batch(parts: list[AckPart]) -> Schema:
    return _ack(parts) | {"properties": {"id": ID, **_ack(parts)["properties"]}, "required": ["id"]}


DELIVERY = named("Delivery", _delivery)
ACK = named("Ack", _ack)
ACKS = batch(named("AckInBatch", _ack_in_batch))
CLAIM = named(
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
_NEXT_ONES = Sometimes(about([DELIVERY], "With `next`."))


def _acked(parts: list[AckPart]) -> Schema:
    own = record(duplicate=False, emitted=about(["7d1f3a9c"], "The ids of the events in `emit`."))
    return record(own, **{name: Sometimes(it) for part in parts for name, it in part.adds.items()})


def ack_reply(parts: list[AckPart]) -> Schema:
    return record(_acked(parts), deliveries=_NEXT_ONES)


def acks_reply(parts: list[AckPart]) -> Schema:
    refused = record(PROBLEM, id=TEXT) | {"additionalProperties": True}
    return record(acks=[{"anyOf": [record(_acked(parts), id=A_DELIVERY, status=200), refused]}], deliveries=_NEXT_ONES)


def ack_errors(kernel: Kernel, parts: list[AckPart], steps: list[PublishStep]) -> Errors:
    of_emits = {error for step in steps for error in step.errors} - {BacklogFull}  # which spares emitted events
    of_formats = [UpgradePending for part in parts if kernel.lua.check_module(part.lua_module, part.field)]
    return {NotFound, DeliveryLost, *of_emits, *of_formats, *(error for part in parts for error in part.errors)}
