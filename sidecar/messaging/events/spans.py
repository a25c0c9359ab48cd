"""Spans for published and emitted events. An event carries its span as its `traceparent`."""

import time

from sidecar.core.errors import SidecarError
from sidecar.core.tracing.models import Attributes, Span
from sidecar.core.tracing.tracer import Tracer
from sidecar.messaging.events.models import Event
from sidecar.messaging.events.service import EventService, Published


def about_event(operation: str, operation_type: str, event_id: str, event_type: str, run: str | None) -> Attributes:
    """By OpenTelemetry's conventions for messaging and for CloudEvents."""
    return {
        "messaging.system": "sidecar",
        "messaging.operation.name": operation,
        "messaging.operation.type": operation_type,
        "messaging.destination.name": event_type,
        "messaging.message.id": event_id,
        "messaging.message.conversation_id": run,
        "cloudevents.event_id": event_id,
        "cloudevents.event_type": event_type,
        "sidecar.run.id": run,
    }


class EventSpans:
    def __init__(self, tracer: Tracer) -> None:
        self.tracer = tracer

    async def publish(self, service: EventService, events: list[Event]) -> list[Published]:
        spans = [self.begin("publish", event) for event in events]
        try:
            receipts = await service.publish(events)
        except BaseException as error:
            # The events may be in the log all the same, and then their deliveries need these as parents.
            for span in spans:
                span.error = error.code if isinstance(error, SidecarError) else type(error).__name__
            raise
        else:
            for span, receipt in zip(spans, receipts, strict=True):
                span.attributes |= {"sidecar.event.sequence": receipt.sequence, "sidecar.duplicate": receipt.duplicate}
            return receipts
        finally:
            self.end(spans)

    def begin(self, operation: str, event: Event) -> Span:
        given, now = event.attributes, time.time()
        place = self.tracer.beneath(given.get("traceparent"))
        given["traceparent"] = place.own.traceparent
        attributes = about_event(operation, "send", given["id"], given["type"], given.get("run"))
        attributes["messaging.message.body.size"] = None if event.data is None else len(event.data)
        return Span(f"{operation} {given['type']}", "producer", place, now, now, attributes)

    def end(self, spans: list[Span]) -> None:
        now = time.time()
        for span in spans:
            span.end = now
            self.tracer.record(span)
