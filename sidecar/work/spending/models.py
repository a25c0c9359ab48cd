"""Who pays for a call, what is reserved and charged for it, and the refusals. Money is in whole nano-dollars."""

from typing import NamedTuple

from msgspec import Struct

from sidecar.core.errors import SidecarError
from sidecar.core.formats.fields import Name
from sidecar.core.formats.models import Model
from sidecar.work.usage.models import Dollars

TOOLS = "(tools)"  # the provider in the rows of what agents report themselves


class CostCapReached(SidecarError):
    code = "cost_cap_reached"
    status = 402
    detail = "The call does not fit under the `max_cost` of its `run` or `tenant`. Raise that, and the work goes on."


class CostCapBusy(SidecarError):
    code = "cost_cap_busy"
    status = 429
    detail = "Open calls have reserved what is left under a cap. Repeat the call, or send a longer Sidecar-Wait."
    retry_after = 1


class UnpricedModel(SidecarError):
    code = "unpriced_model"
    status = 400
    detail = "The call is under a cap and has no price. Give its model one in the provider's setting 'prices'."


class Payer(NamedTuple):
    """As the caller has named it."""

    delivery: str | None = None
    run: str | None = None
    tenant: str | None = None


class Owner(Struct, omit_defaults=True):
    """Whom a call is charged to. It stays good after its delivery has ended."""

    run: str | None = None
    created: int | None = None  # the run's fence, since its id may be used again
    task: str | None = None
    subscription: str | None = None
    tenant: str | None = None


class RemoteOwner(Struct):
    """A remote task, as its home knows it. `region` is the other one of the two."""

    region: str
    run: str
    created: int
    task: str


class CapNotice(Struct):
    """See `home_caps.lua`."""

    id: int
    at: int
    is_reached: bool = False
    is_gone: bool = False


class Reservation(NamedTuple):
    """Each must be settled or released, since one that `is_held` is renewed until then."""

    id: str
    owner: Owner | None = None  # None for a call of no work, run or tenant
    is_held: bool = False  # the call is under a cap, so its estimate is set aside


class Charge(NamedTuple):
    cost: int | None  # None if its price is not known
    input_tokens: int = 0
    output_tokens: int = 0


class ToolCost(Model):
    usd: Dollars
    label: Name | None = None
    """The `model` of its row in the usage, whose `provider` is `(tools)`."""


class RunCap(Model):
    max_cost: Dollars
    """It can be raised or lowered, but not removed."""
