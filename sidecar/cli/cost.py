"""What the commands read of usage and tenants, and amounts of money in words."""

import math

from msgspec import Struct

from sidecar.cli.client import segment


class Usage(Struct, frozen=True):
    usd: float = 0
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    replayed_calls: int = 0
    saved_usd: float = 0
    unpriced_calls: int = 0


class TenantCap(Struct):
    usd: float
    per: str

    def __str__(self) -> str:
        return f"{dollars(self.usd)} a {self.per}"


class Tenant(Struct):
    name: str
    weight: float
    backlog: int
    in_flight: int
    max_cost: TenantCap | None
    spent: float
    capped: bool
    period_ends_at: str | None
    own: dict[str, object]


def tenant_path(name: str) -> str:
    return f"/v1/tenants/{segment(name)}"


def dollars(amount: float) -> str:
    """In cents, or below ten of them to three digits, since one call may cost far less than a cent."""
    places = 2 - math.floor(math.log10(amount)) if 0 < amount < 0.1 else 2
    whole, fraction = f"{amount:,.{places}f}".split(".")
    return f"${whole}.{fraction.rstrip('0'):0<2}"
