"""What callers send about leases, and what the scripts answer."""

import re
from typing import Annotated

from msgspec import Meta, Struct

from sidecar.api.policy.rights import Right
from sidecar.core.errors import SidecarError
from sidecar.core.formats.fields import Name, Timeout, Wait
from sidecar.core.formats.models import Model
from sidecar.core.formats.names import shown
from sidecar.core.formats.times import format_time

LEASES = Right("leases", allows="Holding those")
MOST_PERMITS = 1000

_FENCE = re.compile(r"[0-9]{1,16}")


def parse_fence(text: str) -> int:
    if not _FENCE.fullmatch(text.strip()):
        raise ValueError(f"must be a holder's fence, which is a whole number, not {shown(text)}")
    return int(text)


class LeaseHeld(SidecarError):
    code = "lease_held"
    status = 409
    detail = "Others hold this lease, or are ahead in its line. Pass 'wait' to join the line."


class LeaseLost(SidecarError):
    code = "lease_lost"
    status = 409
    detail = "The lease has expired, been released or been broken. Stop the protected work and acquire it again."


class Acquire(Model):
    ttl: Timeout = Timeout(30)
    """How long it lasts without a renewal."""
    wait: Wait = Wait(0)
    permits: Annotated[int, Meta(ge=1, le=MOST_PERMITS)] = 1
    """How many may hold it at once. While it is in use, another number is a 400."""
    max_hold: Timeout | None = None
    """No renewal reaches past this; by default 9 minutes, or `ttl` if that is longer."""
    delivery: Name | None = None
    """The lease, and a wait for it, end when this delivery does."""
    detect_deadlock: bool = False
    """With `delivery`: a 409 with the cycle as `deadlock`, if the wait could never end. It sees only holders and
    waiters that gave a delivery, and gives up past about a hundred."""


class Renew(Model):
    token: Name
    ttl: Timeout | None = None
    """By default as it was acquired."""


class Release(Model):
    token: Name


class Grant(Struct):
    token: str
    fence: int
    expires_at: int
    left_ms: int

    def view(self) -> dict[str, object]:
        return {"token": self.token, "fence": self.fence, "expires_at": format_time(self.expires_at)}


class _Waiter(Struct):
    agent: str
    since: int

    def view(self) -> dict[str, object]:
        return {"agent": self.agent, "since": format_time(self.since)}


class _Holder(_Waiter):
    fence: int
    expires_at: int

    def view(self) -> dict[str, object]:
        return super().view() | {"fence": self.fence, "expires_at": format_time(self.expires_at)}


class LeaseState(Struct):
    name: str
    holding: int
    holders: list[_Holder]
    waiters: list[_Waiter]
    waiting: int
    permits: int | None = None

    def view(self) -> dict[str, object]:
        return {
            "name": self.name,
            "permits": self.permits,
            "holding": self.holding,
            "holders": [holder.view() for holder in self.holders],
            "waiting": self.waiting,
            "waiters": [waiter.view() for waiter in self.waiters],
        }
