"""The `emit` part of an ack."""

from msgspec import Raw

from sidecar.core.formats.documents import as_batch
from sidecar.core.formats.names import digest
from sidecar.core.redis.script_protocol import Emitted
from sidecar.messaging.events.identity import id_for_slot
from sidecar.messaging.events.models import parse_events
from sidecar.messaging.events.service import EventService
from sidecar.messaging.queues.extensions import Ack, AckPart


def emit_part(events: EventService, agent: str) -> AckPart:
    async def prepare(value: Raw, ack: Ack) -> object:
        claim, cause, notes = ack.claim, ack.claim.head, {"ack": ack}
        # A task keeps its event's id, but gets a new sequence each time that its run queues it.
        origin = "" if claim.generation else str(claim.origin)
        entries, ids = [], []
        for position, event in enumerate(parse_events(as_batch(value, "'emit'"), "emit")):
            attributes = event.attributes
            if "id" not in attributes:
                slot = digest(claim.incarnation, origin, cause.id, str(position))
                attributes["id"] = id_for_slot(slot, attributes.get("source", agent), attributes["type"])
            attributes["cause"] = cause.id
            for inherited, known in (("run", cause.run), ("traceparent", cause.traceparent)):
                if known:
                    attributes.setdefault(inherited, known)
            event.is_emitted, event.request_notes = True, notes
            entry = await events.prepare(event)
            entries.append(Emitted(entry.key, attributes["type"], entry.body.decode()))
            ids.append(attributes["id"])
        return {"entries": entries, "ids": ids}

    return AckPart("emit", prepare, "emit_part")
