"""What callers send about budgets, and what they are told."""

from typing import Annotated

import msgspec
import orjson
from msgspec import Meta, Struct

from sidecar.core.errors import SidecarError
from sidecar.core.formats.fields import Amount, Duration, Name, PositiveAmount, Priority, Timeout, Wait
from sidecar.core.formats.models import Model
from sidecar.core.formats.names import check_name, shown
from sidecar.core.formats.times import format_time

_MOST_DIMENSIONS = 32

Cost = Annotated[dict[str, Amount], Meta(max_length=_MOST_DIMENSIONS)]
Levels = dict[str, int | float]


class BudgetExhausted(SidecarError):
    code = "budget_exhausted"
    status = 429
    detail = "The budget is spent or paused, or others are ahead in its line. Pass 'wait', or retry after Retry-After."


class PauseChanged(SidecarError):
    """The budget's pause is no longer the one that `if_pause_id` names."""

    code = "pause_changed"
    status = 412


class Limit(Model):
    rate: PositiveAmount
    """What the bucket gains every `per`, evenly."""
    per: Timeout
    burst: PositiveAmount | None = None
    """The most that it holds; by default `rate`."""

    def __post_init__(self) -> None:
        self.burst = self.burst or self.rate


class BudgetSettings(Model):
    limits: Annotated[dict[str, Limit], Meta(min_length=1, max_length=_MOST_DIMENSIONS)]
    """Its dimensions, named as you like. A new budget starts full, and another `PUT` does not refill it."""

    def __post_init__(self) -> None:
        _check_dimensions("limits", self.limits)
        self.limits = dict(sorted(self.limits.items()))  # so that the same limits are the same text


class Take(Model):
    cost: Cost = msgspec.field(default_factory=lambda: {"requests": Amount(1)})
    """All or none is taken. An unknown dimension, or more than its `burst`, is a 400."""
    wait: Wait = Wait(0)
    priority: Priority = Priority(5)
    """Only a higher one passes a caller who is waiting."""

    def __post_init__(self) -> None:
        _check_dimensions("cost", self.cost)


class Settle(Model):
    ticket: Name
    """From the take. It is settled once, within an hour."""
    cost: Cost = msgspec.field(default_factory=dict)
    """The real cost, for the dimensions that differ."""

    def __post_init__(self) -> None:
        _check_dimensions("cost", self.cost)


class Pause(Model):
    duration: Duration = msgspec.field(name="for")
    """It never shortens a running pause."""


class _Cause(Struct):
    reason: str
    agent: str
    since: int
    ends_at: int
    provider: str | None = None

    def view(self) -> dict[str, object]:
        times = {"since": format_time(self.since), "until": format_time(self.ends_at)}
        return {"reason": self.reason, "agent": self.agent, "provider": self.provider, **times}


class BudgetState(Struct):
    name: str
    limits: str  # JSON
    remaining: Levels
    waiting: int
    paused_by: list[_Cause] = []  # absent from an older sidecar's receipt
    paused_until: int | None = None
    pause_id: str | None = None

    def view(self) -> dict[str, object]:
        return {
            "name": self.name,
            "limits": orjson.Fragment(self.limits),
            "remaining": self.remaining,
            "waiting": self.waiting,
            "paused_until": self.paused_until and format_time(self.paused_until),
            "paused_by": [cause.view() for cause in self.paused_by],
            "pause_id": self.pause_id,
        }


def _check_dimensions(field: str, dimensions: dict[str, Limit] | dict[str, Amount]) -> None:
    for dimension in dimensions:
        try:
            check_name(dimension)
        except ValueError as error:
            raise ValueError(f"'{field}': the dimension {shown(dimension)} {error}") from None
