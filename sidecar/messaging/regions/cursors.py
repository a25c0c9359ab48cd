"""Where a link goes on from, given what the receiver says that it has applied."""

from typing import NamedTuple

from msgspec import Struct

from sidecar.messaging.regions.packs import Pack


class Cursor(NamedTuple):
    """The receiver's: a pack, and how many of its messages are applied."""

    sequence: int
    time: int
    origin: str
    done: int

    @classmethod
    def parse(cls, text: str) -> "Cursor":
        sequence, time, origin, done = text.split()
        return cls(int(sequence), int(time), origin, int(done))


class Confirmed(Struct):
    """The sender's: the last pack that the receiver has applied whole."""

    sequence: int = 0
    time: int = 0
    count: int = 0
    bytes: int = 0
    # The time of the latest pack that it has ever confirmed, which is later if it has gone back.
    furthest: int = 0
    # Either side has lost something, so packs up to this time may have events that were sent before.
    doubted_until: int = 0

    def moved_to(self, pack: Pack) -> "Confirmed":
        furthest = max(self.furthest, pack.time)
        return Confirmed(pack.sequence, pack.time, pack.count, pack.bytes, furthest, self.doubted_until)


class Start(NamedTuple):
    pack: Pack
    done: int
    # The cursor has to be set, and the receiver needs a snapshot.
    restarts: bool = False
    # What was lost, on either side.
    loss: str | None = None


def cursor_text(pack: Pack, done: int) -> str:
    return f"{pack.id} {done}"


def find_start(cursor: Cursor | None, named: Pack | None, first: Pack, acked: Pack, furthest: int) -> Start:
    """`named` is the pack at the cursor's sequence, `first` the oldest that is kept, `acked` the last confirmed."""
    if cursor is None:
        loss = "It has lost its Redis, or is new in place of another." if furthest > first.time or first.count else None
        return Start(first, first.size, True, loss)
    is_known = named is not None and (named.sequence, named.time, named.origin) == cursor[:3]
    if named and is_known and (named.sequence > first.sequence or cursor.done == named.size):
        has_gone_back = (named.time, cursor.done) < (acked.time, acked.size)
        return Start(named, cursor.done, loss="It has lost messages that it had confirmed." if has_gone_back else None)
    if cursor.origin == first.origin and cursor.time > acked.time:
        return Start(acked, acked.size, True, "It has messages that this region has lost.")
    return Start(first, first.size, True, "It is behind what is kept for it, or this region has lost its NATS.")
