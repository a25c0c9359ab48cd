"""How other features take part in a handoff without an edit here.

Besides these two, there are `events.service.PublishStep` and the Lua hooks, which docs/architecture.md lists.
"""

from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from msgspec import Raw

from sidecar.core.formats.documents import Fields
from sidecar.messaging.queues.models import Claim, Delivery


class Ack(NamedTuple):
    """An ack that is being prepared. Publish steps find it in its emits' `request_notes`, under "ack"."""

    claim: Claim
    fields: Fields


class AckPart(NamedTuple):
    """A field of an ack's body. It takes effect in the ack's own transaction."""

    field: str
    # Checks the field's JSON, writes nothing, and returns the value for the Lua module, or None if it is not needed.
    prepare: Callable[[Raw, Ack], Awaitable[object]]
    # Has `check(value, ack)` and `apply(value, ack)`; see `ack.lua`.
    lua_module: str
    # Gets the field's JSON, perhaps unchecked, and the reply: None if the ack was refused or its outcome is unknown.
    after: Callable[[Raw, dict[str, Any] | None], None] | None = None


# Returns fields to add to a delivery.
DeliveryView = Callable[[Delivery], Awaitable[dict[str, object]]]
