"""What Redis knows of the journal, and the scripts that say it."""

from typing import Literal

from msgspec import Struct

from sidecar.core.journal.messages import Base
from sidecar.core.nats.sizes import describe_size
from sidecar.core.redis.script_protocol import Script


class Status(Struct):
    """`lua/lib/journal.lua` explains most fields."""

    phase: Literal["none", "off", "starting", "open", "closed"] = "none"
    generation: int = 0
    term: str | None = None
    parent: str | None = None
    position: int | None = None
    head: str | None = None
    base: Base | None = None
    epoch: str | None = None  # unless the namespace awaits a recovery
    is_whole: bool = True  # false while Redis has only a part of a snapshot
    is_marked: bool = False
    is_wiping: bool = False
    is_wiped: bool = False  # this rebuild began from nothing
    has_lost_writes: bool = False  # a Redis that has only been restarted is closed too, but lacks nothing
    diverged: str | None = None
    rebuilder: str | None = None
    first_replayed: int = 0
    limit: int = 0
    snapshot_limit: int = 0  # the live data at which the journal is full
    used: int = 0
    tail_bytes: int = 0
    snapshot_at: int | None = None
    snapshot_bytes: int | None = None  # so far, of the one that is being taken
    full: str | None = None
    reason: str | None = None  # why a migration was given up

    @property
    def is_in_force(self) -> bool:
        """Whether Redis could be rebuilt."""
        return self.base is not None or not self.is_whole

    def why_pending(self, waiting: str | None) -> str | None:
        """Why a journal that was asked for is not in force. `waiting` is what has kept a sidecar from starting it."""
        if self.is_in_force:
            return None
        if self.phase in ("none", "off"):
            return waiting or self.reason
        return f"Its first snapshot is being taken: {describe_size(self.snapshot_bytes or 0)} so far."

    @property
    def seen(self) -> dict[str, str | None]:
        return {"phase": self.phase, "term": self.term}


READ = Script("read_journal", Status, ungated=True, unjournalled=True, routine=True)
START = Script("start_journal", Status, ungated=True, unjournalled=True)
WIPE = Script("wipe_for_journal", Status, ungated=True, unjournalled=True)
REPLAY = Script("replay_journal", Status, ungated=True, unjournalled=True)
