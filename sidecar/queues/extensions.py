"""How other features take part in a handoff without an edit here.

Besides these two, there are `events.service.PublishStep` and the Lua hooks `admitted(sub, pointer)`,
`claimed(sub, pointer)` and `ended(sub, pointer, outcome)`.
"""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

from msgspec import Raw

from sidecar.queues.models import Claim, Delivery


class AckPart(NamedTuple):
    """A field of an ack's body. It takes effect in the ack's own transaction."""

    field: str
    # Checks the field's JSON, writes nothing, and returns the value for the Lua module.
    prepare: Callable[[Raw, Claim], Awaitable[object]]
    # Has `check(value, ack)` and `apply(value, ack)`; see `ack.lua`.
    lua_module: str


# Returns fields to add to a delivery.
DeliveryView = Callable[[Delivery], Awaitable[dict[str, object]]]
