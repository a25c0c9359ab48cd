"""How other features take part in a handoff without an edit here: they provide these values.

Besides these two, there are `events.service.PublishStep` and the Lua hooks, which `lua/hooks.txt` lists.
"""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from msgspec import Raw

from sidecar.api.openapi.shapes import Like, Schema
from sidecar.api.policy.rights import Need
from sidecar.core.errors import SidecarError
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
    # The rights that the field's JSON needs, beyond that to settle the delivery. It has no default, on purpose.
    needs: Callable[[Raw], Iterable[Need]]
    schema: Schema
    # Gets the field's JSON, perhaps unchecked, and the reply: None if the ack was refused or its outcome is unknown.
    after: Callable[[Raw, dict[str, Any] | None], None] | None = None
    # For the OpenAPI document: the fields that it adds to the reply, and what it may be refused with.
    adds: Mapping[str, Like] = {}
    errors: Sequence[type[SidecarError]] = ()
    # Gets what `prepare` returned and a function that sends the ack, and may change the one and repeat the other.
    around: Callable[[Any, Callable[[], Awaitable[Any]]], Awaitable[Any]] | None = None


def no_more_rights(_: Raw) -> Iterable[Need]:
    return ()


class DeliveryView(NamedTuple):
    """Adds fields to a delivery. A later view's field replaces an earlier one's."""

    fields_for: Callable[[Delivery], Awaitable[dict[str, object]]] | None  # None while it is switched off
    adds: Mapping[str, Like]  # for the OpenAPI document
