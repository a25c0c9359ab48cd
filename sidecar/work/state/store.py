"""The state scripts, with the types of their results."""

from msgspec import Struct

from sidecar.core.redis.script_protocol import Script
from sidecar.work.state.models import Change, Position

# How much one script reads. A slow watcher holds no more than this.
SCRIPT_BYTES = 1024 * 1024
# The largest change that travels whole in a push, as in `space.lua`.
PUSHED_BYTES = 24 * 1024


class Reading(Struct):
    head: Position
    now: int
    item: Change | None = None


class Listing(Struct):
    items: list[Change]
    at: Position | None = None
    last: str | None = None


class Changes(Struct):
    changes: list[Change]
    head: Position
    floor: int
    through: Position | None = None


class History(Struct):
    changes: list[Change]
    trimmed: bool
    floor: int
    next: int | None = None


class Sharing(Struct):
    regions: list[str]
    settled: bool
    warnings: list[str]


class Standing(Struct):
    head: Position
    floor: int
    sharing: Sharing | None = None
    settings: str | None = None
    history_ms: int | None = None


class SpacePut(Struct):
    outcome: str
    settings: str
    history_ms: int | None = None


WRITE = Script("write_state", int, grows=True)
DELETE = Script("write_state", int)
READ = Script("read_state", Reading)
LIST = Script("list_state", Listing)
CHANGES = Script("read_changes", Changes)
HISTORY = Script("key_history", History)
TEND = Script("tend_space", Standing)
WRITTEN = Script("written_spaces", list[str])
CHECK_SEEN = Script("check_seen", bool)
PUT_SPACE = Script("put_space", SpacePut)
DELETE_SPACE = Script("delete_space", int)
STAGE_VALUES = Script("stage_values", bool)
PLACE_VALUES = Script("place_values", bool)
PURGE = Script("purge_key", bool)
TEND_HISTORY = Script("tend_history", bool)
