"""Where a Redis stands against the journal's stream. Nothing here changes either."""

import enum
from typing import NamedTuple

from sidecar.core.journal.messages import End, JournalStream
from sidecar.core.journal.status import Status
from sidecar.core.nats.stream import StreamInfo


class Relation(enum.Enum):
    UNUSED = "unused"  # Redis keeps no journal, and the stream has no later one
    FOLLOWS = "follows"  # Redis has the stream up to its position, and the stream still has the rest
    OUTDATED = "outdated"  # Redis cannot get from what it has to the stream's end
    AHEAD = "ahead"  # NATS has lost the journal, or its end


class Stored(NamedTuple):
    """A stream that has messages of this namespace."""

    info: StreamInfo
    end: End


async def read_stored(stream: JournalStream, status: Status, epoch: str | None) -> Stored | None:
    """Read it after `status`: whatever Redis had taken in by then, a whole stream must have."""
    if status.phase == "off":
        stream.stream.reach.forget()
    elif status.position:
        stream.stream.reach.expect(status.position)
    info = await stream.stream.info()
    end = await stream.end(info)
    # Another epoch's is from before a recovery, or of an earlier namespace of this name.
    return Stored(info, end) if info and end and end.head.epoch == (epoch or status.epoch) else None


async def relate(stream: JournalStream, status: Status, stored: Stored | None) -> Relation:
    if stored is None or stored.end.head.generation < status.generation:
        return Relation.UNUSED if status.phase in ("none", "off") else Relation.AHEAD
    info, end = stored
    if end.head.generation > status.generation or status.position is None:
        return Relation.OUTDATED
    if status.position > end.position:
        return Relation.AHEAD
    if status.diverged or status.position + 1 < info.state.first_seq:
        return Relation.OUTDATED
    head = end.head if status.position == end.position else await stream.head_at(status.position)
    return Relation.OUTDATED if head and status.head and head.id != status.head else Relation.FOLLOWS
