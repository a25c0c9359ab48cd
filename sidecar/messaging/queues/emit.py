"""The `emit` part of an ack."""

import msgspec
from msgspec import Raw

from sidecar.api.openapi.shapes import about, maybe
from sidecar.api.openapi.values import batch
from sidecar.core.formats.documents import as_batch
from sidecar.core.formats.names import digest
from sidecar.core.kernel import Kernel
from sidecar.core.redis.script_protocol import Emitted
from sidecar.core.tracing.models import Span
from sidecar.messaging.events.identity import id_for_slot
from sidecar.messaging.events.models import parse_events
from sidecar.messaging.events.service import EventService
from sidecar.messaging.events.shapes import NEW_EVENT
from sidecar.messaging.events.spans import EventSpans
from sidecar.messaging.queues.extensions import Ack, AckPart, no_more_rights
from sidecar.messaging.queues.spans import inside_attempt

_SCHEMA = about(maybe(batch(NEW_EVENT)), "Events to publish. They get `cause`, and inherit `run`, `tenant` and trace.")


def emit_part(kernel: Kernel, events: EventService, spans: EventSpans | None) -> AckPart:
    async def prepare(value: Raw, ack: Ack) -> object:
        if spans:
            ack = inside_attempt(spans.tracer, ack)
        claim, cause, notes = ack.claim, ack.claim.head, {"ack": ack}
        # A task keeps its event's id, but gets a new sequence each time that its run queues it.
        origin = "" if claim.generation else str(claim.origin)
        entries: list[Emitted] = []
        ids, begun = [], []
        for position, event in enumerate(parse_events(as_batch(value, "'emit'"), "emit")):
            attributes = event.attributes
            if "id" not in attributes:
                slot = digest(claim.incarnation, origin, cause.id, str(position))
                attributes["id"] = id_for_slot(slot, event.known_source(kernel.agent), attributes["type"])
            attributes["cause"] = cause.id
            for inherited, known in (("run", cause.run), ("tenant", cause.tenant), ("traceparent", cause.traceparent)):
                if known:
                    attributes.setdefault(inherited, known)
            event.is_emitted, event.request_notes = True, notes
            if spans:
                begun.append(spans.begin("emit", event))
            entry = await events.prepare(event)
            entries.append(Emitted(entry.key, attributes["type"], entry.body.decode()))
            ids.append(attributes["id"])
        held, entries = await kernel.intake.hold_excess(entries)
        prepared = {"entries": entries, "ids": ids, "held": held}
        if spans:
            # The spans travel with the ack and come back if it takes effect, so a refused or repeated one has none.
            return prepared | {"spans": msgspec.json.encode(begun).decode()}
        return prepared

    if spans:
        kernel.signals.on("emits_traced", lambda packed: spans.end(msgspec.json.decode(packed, type=list[Span])))
    # `EventService` checks the right to each type.
    return AckPart("emit", prepare, "traced_emit_part" if spans else "emit_part", no_more_rights, _SCHEMA)
