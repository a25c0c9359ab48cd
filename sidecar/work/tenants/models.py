"""What callers send about tenants, and what the scripts answer."""

from typing import Annotated, Any

import orjson
from msgspec import Meta, Struct

from sidecar.core.formats.fields import Choice
from sidecar.core.formats.models import Model
from sidecar.core.formats.times import format_time
from sidecar.work.usage.models import NANO, Dollars

DEFAULTS = "*"


class CapPeriod(Choice):
    DAY = "day"
    MONTH = "month"


class TenantCap(Model):
    usd: Dollars
    per: CapPeriod
    """In UTC."""


class TenantSettings(Model, omit_defaults=True):
    weight: Annotated[float, Meta(ge=0.001, le=1000)] | None = None
    """Its turns in each round of a fair queue; by default 1. A new one counts from its next turn."""
    max_cost: TenantCap | None = None
    """Its cap; by default that of the tenant `*`. Work without a tenant has none."""


class Load(Struct, array_like=True):
    tenant: str
    backlog: int
    in_flight: int


class Tenant(Struct):
    name: str
    settings: str = "{}"  # JSON
    own: str | None = None  # JSON, if it is defined
    backlog: int = 0
    in_flight: int = 0
    spent: int = 0  # in nano-dollars
    capped: bool = False
    period_ends_at: int | None = None

    def view(self) -> dict[str, Any]:
        own = {"defined": self.own is not None, "own": orjson.loads(self.own or "{}")}
        figures = {**own, "backlog": self.backlog, "in_flight": self.in_flight}
        ends_at = self.period_ends_at and format_time(self.period_ends_at)
        spending = {"spent": self.spent / NANO, "capped": self.capped, "period_ends_at": ends_at}
        return {"name": self.name, "weight": 1, "max_cost": None, **orjson.loads(self.settings), **figures, **spending}
