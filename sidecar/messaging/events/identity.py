"""What the log deduplicates an event on.

That is its identity: source, type and id. An emit without an id of its own is known by its slot instead, which is its
place in the ack of one event. So when Redis has lost that ack and the work is done again, the first emit stands even
if another agent repeats it with another type. Its id is the slot and a seal, which lets a publish of the very same
identity find the same key.
"""

from sidecar.core.formats.names import digest

_SLOT, _SEAL = 32, 8


def id_for_slot(slot: str, source: str, event_type: str) -> str:
    """`slot` is a digest."""
    return slot + digest(slot, source, event_type)[:_SEAL]


def dedup_key(source: str, event_type: str, event_id: str) -> str:
    if len(event_id) == _SLOT + _SEAL and event_id == id_for_slot(event_id[:_SLOT], source, event_type):
        return digest(event_id[:_SLOT])
    return digest(source, event_type, event_id)
