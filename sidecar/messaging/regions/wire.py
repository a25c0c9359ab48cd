"""What passes over a link, as MessagePack.

The sender greets on `from.<region>.link`, and one sidecar answers with its cursor and its instance. Batches then go to
`from.<region>.link.<instance>`, in frames, without waiting. Each frame is answered.
"""

from msgspec import Struct

from sidecar.messaging.regions.packs import Message


class Hello(Struct):
    to: str
    origin: str


class Batch(Struct):
    """A pack's messages from position `first` on. Without any, it asks whether the cursor is still `after`."""

    origin: str
    after: str | None
    pack: str
    first: int
    messages: list[Message | None] = []
    restarts: bool = False
    # The receiver has confirmed these before.
    is_repeat: bool = False
    # The sender has gone back, and may have sent these before.
    may_repeat: bool = False

    def continues(self, other: "Batch") -> bool:
        """Whether one script may apply this right after the other."""
        is_next = self.after == f"{other.pack} {other.first + len(other.messages)}"
        is_alike = (self.origin, self.is_repeat, self.may_repeat) == (other.origin, other.is_repeat, other.may_repeat)
        return is_next and is_alike and (bool(self.messages) or self.pack == other.pack) and not self.restarts


class Frame(Struct, array_like=True):
    number: int  # within its batch
    is_last: bool
    data: bytes


class Answer(Struct, omit_defaults=True):
    now: float
    instance: str = ""
    cursor: str | None = None
    problem: str | None = None
    took: float = 0  # seconds
