"""Spans for published and emitted events. An event carries its span as its `traceparent`."""

import time
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Raw

from sidecar.core.errors import SidecarError
from sidecar.core.kernel import Kernel
from sidecar.core.log.entries import Entry
from sidecar.messaging.events.models import Event
from sidecar.messaging.events.service import EventService, Published, PublishStep
from sidecar.messaging.queues.extensions import Ack, AckPart
from sidecar.ops.traces.deliveries import inside_attempt
from sidecar.ops.traces.messaging import about_event
from sidecar.ops.traces.models import Span
from sidecar.ops.traces.tracer import Tracer


class _EmittingAck(Ack):
    spans: list[Span]


class TracedEvents(EventService):
    def __init__(self, kernel: Kernel, steps: Sequence[PublishStep], tracer: Tracer) -> None:
        super().__init__(kernel, steps)
        self._tracer = tracer
        kernel.signals.on("emits_traced", self._end_emits)

    async def publish(self, events: list[Event]) -> list[Published]:
        spans = [self._begin("publish", event) for event in events]
        try:
            receipts = await super().publish(events)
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
            self._end(spans)

    async def prepare(self, event: Event) -> Entry:
        if event.is_emitted:
            event.request_notes["ack"].spans.append(self._begin("emit", event))
        return await super().prepare(event)

    def with_spans(self, emit: AckPart) -> AckPart:
        """The spans travel with the ack and come back if it takes effect, so a refused or repeated one has none."""

        async def prepare(value: Raw, ack: Ack) -> object:
            emitting = _EmittingAck(*inside_attempt(self._tracer, ack))
            emitting.spans = []
            return {"emit": await emit.prepare(value, emitting), "spans": msgspec.json.encode(emitting.spans).decode()}

        return emit._replace(prepare=prepare, lua_module="traced_emit_part")

    def _begin(self, operation: str, event: Event) -> Span:
        given, now = event.attributes, time.time()
        place = self._tracer.beneath(given.get("traceparent"))
        given["traceparent"] = place.own.traceparent
        attributes = about_event(operation, "send", given["id"], given["type"], given.get("run"))
        attributes["messaging.message.body.size"] = None if event.data is None else len(event.data)
        return Span(f"{operation} {given['type']}", "producer", place, now, now, attributes)

    def _end_emits(self, packed: Any) -> None:
        self._end(msgspec.json.decode(packed, type=list[Span]))

    def _end(self, spans: list[Span]) -> None:
        now = time.time()
        for span in spans:
            span.end = now
            self._tracer.record(span)
