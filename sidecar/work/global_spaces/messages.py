"""What regions tell each other about a space, checked before `lua/lib/global_messages.lua` applies it."""

from typing import Annotated

import msgspec
from msgspec import Meta, Raw, Struct

from sidecar.core.errors import InvalidRequest
from sidecar.core.formats.names import check_name
from sidecar.work.state.handover import are_too_many
from sidecar.work.state.models import Step
from sidecar.work.state.writes import steps_of

_Id = Annotated[str, Meta(pattern=r"^[0-8][0-9]{25,63}$")]
_Time = Annotated[int, Meta(ge=0, lt=2**53)]


class Message(Struct, tag_field="type", omit_defaults=True, kw_only=True):
    space: str
    cleared: _Id | None = None


class Begin(Message, tag="begin"):
    asks: bool = False


class Unshared(Message, tag="unshared"):
    pass


class Progress(Message, tag="progress"):
    clock: _Time
    seen: _Time
    sent: int
    own: dict[str, _Time] | None = None


class Change(Message, kw_only=True):
    key: str
    id: _Id
    check: int
    region: str
    agent: str | None = None
    expires_at: _Time | None = None
    is_relayed: bool = False


class Base(Change, tag="base"):
    """A PUT, a DELETE, or what a region has folded of a key."""

    put: Annotated[str, Meta(pattern=r"^[0-9]{0,64}$")]
    value: str | None = None
    folded: dict[str, _Time] | None = None
    purged: _Id | None = None


class Patch(Change, tag="patch"):
    patch: str
    steps: list[Step] | None = None  # they do not travel


_DECODER: msgspec.msgpack.Decoder[Message] = msgspec.msgpack.Decoder(Begin | Unshared | Progress | Base | Patch)


def read_message(body: bytes) -> Message:
    try:
        message = _DECODER.decode(body)
        check_name(message.space)
        if isinstance(message, Change):
            check_name(message.key)
        if isinstance(message, Base) and message.value is not None:
            msgspec.json.decode(message.value, type=Raw)
    except (msgspec.DecodeError, ValueError) as error:
        raise InvalidRequest(f"This is no message about a global space: {error}") from None
    if isinstance(message, Patch):
        steps = steps_of(message.patch)
        message.steps = None if are_too_many([steps]) else steps
    return message
