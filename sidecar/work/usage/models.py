"""Money, and the figures that are kept for calls."""

from contextlib import suppress
from typing import ClassVar, NamedTuple, Self

from msgspec import Struct
from msgspec.structs import astuple

from sidecar.core.formats.fields import Choice, Field
from sidecar.core.formats.names import shown

NANO = 10**9  # in a dollar
# Lua's numbers are exact up to nine million dollars, which leaves room for a cap, its reservations and a charge.
MOST_DOLLARS = 1_000_000
SPENDING = "spending"  # the feature that has caps, and the usage of runs and tenants


class Dollars(float, Field):
    schema: ClassVar[dict[str, object]] = {"type": "number", "minimum": 0, "maximum": MOST_DOLLARS}

    @classmethod
    def parse(cls, value: object) -> Self:
        # Text is for the environment.
        if isinstance(value, int | float | str) and not isinstance(value, bool):
            with suppress(ValueError, OverflowError):
                if 0 <= float(value) <= MOST_DOLLARS:
                    return cls(abs(float(value)))
        raise ValueError(f"must be a number of dollars from 0 to {MOST_DOLLARS:,}, not {shown(value)}")

    def to_json(self) -> object:
        return self.nanos / NANO

    @property
    def nanos(self) -> int:
        return round(self * NANO)


class Usage(Struct, array_like=True, frozen=True):
    """Money is in nano-dollars. Scripts know the fields by position."""

    cost: int = 0
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    replayed_calls: int = 0
    saved: int = 0
    unpriced_calls: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*map(sum, zip(astuple(self), astuple(other), strict=True)))

    def view(self) -> dict[str, object]:
        return {
            "usd": self.cost / NANO,
            "calls": self.calls,
            "input_tokens": self.input_tokens,
            "output_tokens": self.output_tokens,
            "replayed_calls": self.replayed_calls,
            "saved_usd": self.saved / NANO,
            "unpriced_calls": self.unpriced_calls,
        }


class Dimension(Choice):
    """In the order by which rows are sorted."""

    DAY = "day"
    TENANT = "tenant"
    SUBSCRIPTION = "subscription"
    PROVIDER = "provider"
    MODEL = "model"


class UsageQuery(NamedTuple):
    by: frozenset[Dimension]
    tenant: str | None
    first_day: int  # days since 1970
    last_day: int


# A value for each `Dimension`, in their order. It is 0 or empty if there is none, or the rows are not grouped by it.
Group = tuple[int, str, str, str, str]
