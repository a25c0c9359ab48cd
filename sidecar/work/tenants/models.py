"""What callers send about tenants, and what the scripts answer."""

from typing import Annotated, Any

import orjson
from msgspec import Meta, Struct

from sidecar.core.formats.models import Model

DEFAULTS = "*"


class TenantSettings(Model, omit_defaults=True):
    weight: Annotated[float, Meta(ge=0.001, le=1000)] | None = None


class Load(Struct, array_like=True):
    tenant: str
    backlog: int
    in_flight: int


class Tenant(Struct):
    name: str
    settings: str = "{}"  # JSON
    is_defined: bool = False
    backlog: int = 0
    in_flight: int = 0

    def view(self) -> dict[str, Any]:
        figures = {"defined": self.is_defined, "backlog": self.backlog, "in_flight": self.in_flight}
        return {"name": self.name, "weight": 1, **orjson.loads(self.settings), **figures}
