"""Spans for attempts and dead letters. An attempt's span follows from its delivery's id, so any sidecar can end it."""

from typing import Any

import msgspec
from msgspec import Struct

from sidecar.api.openapi.shapes import about
from sidecar.api.openapi.values import TRACEPARENT
from sidecar.core.formats.patterns import SYSTEM_PREFIX
from sidecar.core.kernel import Kernel
from sidecar.core.log.entries import Head
from sidecar.core.tracing.models import Attributes, Span
from sidecar.core.tracing.tracer import Tracer
from sidecar.messaging.events.spans import about_event
from sidecar.messaging.queues.extensions import Ack, DeliveryView
from sidecar.messaging.queues.models import Delivery

_FAILURES = ("nacked", "expired", "dead")
_LATE_OPERATIONS = {
    "acked": "ack",
    "parked": "ack",
    "nacked": "nack",
    "dead": "give_up",
    "expired": "expire",
    "released": "release",
    "cancelled": "cancel",
    "suspended": "suspend",
}


class _Ending(Struct):
    """See `attempt_report.lua`."""

    subscription: str
    outcome: str
    now: int
    packed_head: str | None = msgspec.field(name="head", default=None)
    id: str | None = None
    attempt: int | None = None
    agent: str | None = None
    since: int = 0
    has_ended_before: bool = False

    @property
    def head(self) -> Head:
        """An entry of the log that is no event has none, and is a dead letter at once."""
        return Head.unpack(self.packed_head) if self.packed_head else Head("", "", "")

    def attributes(self, head: Head, operation: str, operation_type: str) -> Attributes:
        return about_event(operation, operation_type, head.id, head.type, head.run) | {
            "messaging.destination.subscription.name": self.subscription,
            "sidecar.task.name": head.task,
            "sidecar.delivery.attempt": self.attempt,
            "sidecar.delivery.outcome": self.outcome,
        }


def inside_attempt(tracer: Tracer, ack: Ack) -> Ack:
    """The same ack, such that whatever inherits its event's trace gets the attempt as its parent."""
    head = ack.claim.head
    head.traceparent = tracer.beneath(head.traceparent, ack.claim.id).own.traceparent
    return ack._replace(claim=msgspec.structs.replace(ack.claim, packed_head=head.pack()))


def trace_view(kernel: Kernel, tracer: Tracer | None) -> DeliveryView:
    """With traces off it only describes the field, which is in every sidecar's OpenAPI document."""
    adds = {"traceparent": about(TRACEPARENT, "With traces on, the parent for the agent's own spans.")}
    return DeliveryView(_DeliverySpans(kernel, tracer).add_traceparent if tracer else None, adds)


class _DeliverySpans:
    def __init__(self, kernel: Kernel, tracer: Tracer) -> None:
        self._tracer = tracer
        kernel.signals.on("attempt_traced", self._end_attempt)
        kernel.signals.on("death_traced", self._note_death)

    async def add_traceparent(self, delivery: Delivery) -> dict[str, object]:
        claim = delivery.claim
        return {"traceparent": self._tracer.beneath(claim.head.traceparent, claim.id).own.traceparent}

    def _end_attempt(self, report: Any) -> None:
        ending = msgspec.convert(report, _Ending)
        if ending.subscription.startswith(SYSTEM_PREFIX) and ending.outcome == "acked":
            return  # a webhook that is understood is shown in its job's trace
        if ending.has_ended_before:
            self._settle(ending, _LATE_OPERATIONS.get(ending.outcome, ending.outcome))
            return
        head = ending.head
        self._tracer.record(
            Span(
                f"process {ending.subscription}",
                "consumer",
                self._tracer.beneath(head.traceparent, ending.id),
                ending.since / 1000,
                ending.now / 1000,
                ending.attributes(head, "process", "process"),
                ending.outcome if ending.outcome in _FAILURES else None,
                ending.agent,
            )
        )

    def _note_death(self, report: Any) -> None:
        self._settle(msgspec.convert(report, _Ending), "dead_letter")

    def _settle(self, ending: _Ending, operation: str) -> None:
        """A moment beneath an attempt that has had its span."""
        head, now = ending.head, ending.now / 1000
        parent = self._tracer.beneath(head.traceparent, ending.id).own.traceparent if ending.id else head.traceparent
        name, attributes = f"{operation} {ending.subscription}", ending.attributes(head, operation, "settle")
        error = ending.outcome if ending.outcome in _FAILURES else None
        self._tracer.record(
            Span(name, "client", self._tracer.beneath(parent), now, now, attributes, error, ending.agent)
        )
