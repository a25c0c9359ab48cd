"""What callers send about an erasure, and what the scripts hold."""

from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from sidecar.core.errors import InvalidRequest, SidecarError
from sidecar.core.formats.fields import Name
from sidecar.core.formats.limits import BATCH_ITEMS
from sidecar.core.formats.models import Model
from sidecar.core.formats.tenants import TenantName
from sidecar.core.formats.times import format_time

NAME = "erasure"
PHASES = ("beginning", "runs", "queues", "records", "log", "bodies", "artifacts", "journal", "regions", "done")
COUNTS = ("runs", "events", "deliveries", "dead_letters", "jobs", "steps", "once", "receipts", "artifacts", "spaces")


class TooManyErasures(SidecarError):
    """20 erasures are under way."""

    code = "too_many_erasures"
    status = 429
    retry_after = 5


class ErasureRequest(Model):
    run: Name | None = None
    """This or `tenant`. It is matched exactly, and an unknown one is no error."""
    tenant: TenantName | None = None
    spaces: Annotated[list[Name], Meta(max_length=BATCH_ITEMS)] = msgspec.field(default_factory=list)
    """Removed with their history."""

    def check(self) -> None:
        if self.run and self.tenant:
            raise InvalidRequest("An erasure takes 'run' or 'tenant', and not both.")
        if not (self.run or self.tenant or self.spaces):
            raise InvalidRequest("An erasure needs a 'run', a 'tenant' or 'spaces'.")


class Origin(Struct):
    """The peer's erasure that one here is a part of."""

    region: str
    id: str
    logged: int = 0
    spaces: list[str] = []


class Erasure(Struct):
    id: str
    agent: str
    phase: str
    created_at: int
    counts: dict[str, int]
    spaces: list[str]
    run: str | None = None
    tenant: str | None = None
    ended_at: int | None = None
    log_scanned: int = 0
    log_end: int = 0  # no later event is covered
    origin: Origin | None = None
    # When it began: the microsecond of the log's last event, and the last sequence of what is held for the peers.
    logged: int = 0
    packed: int = 0
    awaits: list[str] = []  # regions
    has_told: bool = False

    def view(self) -> dict[str, object]:
        return {
            "id": self.id,
            "state": "done" if self.phase == "done" else "running",
            "phase": self.phase,
            "run": self.run,
            "tenant": self.tenant,
            "spaces": self.spaces,
            "agent": self.agent,
            "origin": self.origin and self.origin.region,
            "regions_pending": self.awaits,
            "created_at": format_time(self.created_at),
            "ended_at": self.ended_at and format_time(self.ended_at),
            "counts": {name: self.counts.get(name, 0) for name in COUNTS},
        }
