"""The links' scripts, and what they answer."""

from typing import Any

from msgspec import Raw, Struct

from sidecar.core.redis.script_protocol import Script


class Taken(Struct):
    items: list[Raw] = []
    logged: int = 0
    confirmed: str | None = None
    # Redis has seen a later pack than the caller's last.
    is_ahead: bool = False
    is_dropping: bool = False  # what is packed already, and has not finished


class LinkRecord(Struct):
    queued: int
    queued_bytes: int = 0
    queued_since: int | None = None
    queued_until: int = 0
    packed: int = 0
    logged: int = 0
    confirmed: str | None = None
    snapshot: str | None = None
    refused: int = 0
    last_refusal: str | None = None


class Obstacle(Struct):
    code: str
    detail: str = ""
    fields: dict[str, Any] = {}


class Applied(Struct):
    cursor: str | None = None
    is_stale: bool = False  # the cursor was not the expected one, so nothing was applied
    done: int = 0
    obstacle: Obstacle | None = None  # at the next message


TAKE = Script[Taken | None]("take_region_messages", Taken | None)
READ = Script("read_region", LinkRecord)
WARNINGS = Script("read_region_warnings", list[str], ungated=True, unjournalled=True)  # `doctor` opens no gate
APPLY = Script("apply_region_messages", Applied, grows=True)
PROBE = Script("apply_region_messages", Applied, routine=True)  # without messages
RESYNC = Script("resync_region", bool)
TEND_SNAPSHOT = Script[str | None]("tend_region_snapshot", str | None)
RETIRE = Script("retire_region", bool)
