"""The bodies of PUT, PATCH and DELETE, and the `state` of an ack, checked and turned into what the script takes."""

import re
from collections.abc import Callable
from typing import Annotated, Any, ClassVar

import msgspec
from msgspec import Meta, Raw, Struct

from sidecar.api.openapi.shapes import Schema, about, maybe
from sidecar.api.openapi.values import batch, between
from sidecar.core.errors import InvalidRequest, SidecarError
from sidecar.core.formats.documents import NULL, as_batch, as_object, check_size
from sidecar.core.formats.durations import milliseconds
from sidecar.core.formats.fields import Name, Timeout
from sidecar.core.formats.limits import BATCH_ITEMS
from sidecar.core.formats.models import Model, decode
from sidecar.core.formats.names import shown
from sidecar.messaging.queues.extensions import Ack, AckPart
from sidecar.work.leases.models import LeaseLost
from sidecar.work.state.models import LARGEST_EXACT, SPACES, PatchMismatch, RevisionMismatch, Step, Write
from sidecar.work.state.staging import Staging

_OPERATIONS = ("merge", "incr", "add", "remove")
_STEP = between(-LARGEST_EXACT, LARGEST_EXACT, "number")
_NUMBER = re.compile(rb"-?[0-9]")


def _by_field(operand: Schema, description: str) -> Meta:
    return Meta(extra_json_schema=about(maybe({"type": "object", "additionalProperties": operand}), description))


class LeaseGuard(Model):
    name: Name
    token: Name


class Conditions(Model):
    if_revision: Annotated[int, Meta(ge=0, le=10**15)] | None = None
    """Unless the key is at this revision, or absent for 0, the write is a 412."""
    lease: LeaseGuard | None = None
    """Unless this is still held, the write is a 409."""


class Put(Conditions):
    # For the OpenAPI document. To the model a null value and none are the same, so `_with_value` asks for it.
    also_required: ClassVar = ("value",)

    value: Raw = NULL
    ttl: Timeout | None = None
    """The key expires, which is a change like any other. A `PUT` without it ends the expiry."""


class Patch(Conditions):
    merge: Annotated[Raw, _by_field({}, "Fields to set.")] = NULL
    """Sets these fields, whole. `null` removes one."""
    incr: Annotated[Raw, _by_field(_STEP, "Numbers to add to fields.")] = NULL
    """Adds to these numbers, from 0. Counts are exact up to 2^53."""
    add: Annotated[Raw, _by_field(batch({}), "Members to add to fields that are sets.")] = NULL
    """Adds to these lists as to sets. Equal values are one member: `1` and `1.0`, or objects in another order."""
    remove: Annotated[Raw, _by_field(batch({}), "Members to remove from fields that are sets.")] = NULL
    ttl: Timeout | None = None
    """Without it, the key keeps its expiry."""


class WriteInAck(Patch, kw_only=True):
    space: Name
    key: Name
    value: Raw = NULL
    delete: bool = False


class _Target(Struct):
    space: str
    key: str


def parse_put(space: str, key: str, document: Raw) -> Write:
    return _with_value(_begin(space, key, decode(Put, document)), document)


def parse_patch(space: str, key: str, document: Raw) -> Write:
    body = decode(Patch, document)
    return _with_patch(_begin(space, key, body), body)


def steps_of(patch: str) -> list[Step]:
    """Of a patch as it is stored."""
    return parse_patch("", "", Raw(patch.encode())).steps or []


def parse_delete(space: str, key: str, document: Raw) -> Write:
    return _begin(space, key, decode(Conditions, document))


def _begin(space: str, key: str, body: Conditions) -> Write:
    lease = {"name": str(body.lease.name), "token": str(body.lease.token)} if body.lease else None
    ttl = body.ttl if isinstance(body, Put | Patch) else None
    return Write(space, key, ttl_ms=milliseconds(ttl) if ttl else None, if_revision=body.if_revision, lease=lease)


def _with_value(write: Write, document: Raw) -> Write:
    # Read apart from the model, to which null and absent are the same.
    value = as_object(document).get("value")
    if value is None:
        raise InvalidRequest("The field 'value' is missing.")
    check_size(len(value), "'value'")
    write.value = bytes(value).decode()
    return write


def _with_patch(write: Write, body: Patch) -> Write:
    given = {name: operands for name in _OPERATIONS if (operands := getattr(body, name)) != NULL}
    patch = msgspec.json.encode(given)
    check_size(len(patch), "The patch")
    write.patch, write.steps = patch.decode(), []
    touched: dict[str, str] = {}
    for operation, operands in given.items():
        for field, operand in as_object(operands, f"'{operation}'").items():
            where = shown(f"{operation}.{field}")
            if {touched.setdefault(field, operation), operation} not in ({operation}, {"add", "remove"}):
                raise InvalidRequest(f"{where}: this field is also in '{touched[field]}'.")
            write.steps.append((operation, field, _operand(operation, operand, where)))
    if not 0 < len(write.steps) <= BATCH_ITEMS:
        raise InvalidRequest(f"A patch names 1 to {BATCH_ITEMS} fields, under {', '.join(map(repr, _OPERATIONS))}.")
    return write


def _operand(operation: str, operand: Raw, where: str) -> str | list[str]:
    text = bytes(operand)
    if operation in ("add", "remove"):
        return [bytes(member).decode() for member in as_batch(operand, where)]
    if operation == "incr" and not (_NUMBER.match(text) and abs(float(text)) <= LARGEST_EXACT):
        raise InvalidRequest(f"{where}: must be a number, of at most {LARGEST_EXACT} either way.")
    return text.decode()


def _parse_write(document: Raw) -> Write:
    has_value, body = "value" in as_object(document, "A write"), decode(WriteInAck, document)
    is_patch = any(getattr(body, operation) != NULL for operation in _OPERATIONS)
    if has_value + is_patch + body.delete != 1:
        raise InvalidRequest("A write has a 'value', or a patch's operations, or 'delete': true.")
    write = _begin(str(body.space), str(body.key), body)
    if body.delete:
        write.ttl_ms = None
        return write
    return _with_value(write, document) if has_value else _with_patch(write, body)


def keys_in_an_ack(value: Raw) -> list[tuple[str, str]]:
    """Spaces and keys. The `state` of an ack whose claim had already ended has not been checked."""
    try:
        return [(it.space, it.key) for it in msgspec.json.decode(value, type=list[_Target])[:BATCH_ITEMS]]
    except msgspec.DecodeError:
        return []


def writes_in_an_ack(value: Raw) -> list[Write]:
    writes = []
    for index, document in enumerate(as_batch(value, "'state'")):
        try:
            writes.append(_parse_write(document))
        except SidecarError as error:
            raise error.about_item("state", index) from None
    return writes


async def _prepare(value: Raw, _: Ack) -> list[Write]:
    return writes_in_an_ack(value)


def state_part(after: Callable[[Raw, dict[str, Any] | None], None], staging: Staging) -> AckPart:
    return AckPart(
        "state",
        _prepare,
        "state_part",
        lambda value: [SPACES(write.space) for write in writes_in_an_ack(value)],
        about(maybe(batch(WriteInAck)), "Each has a `value`, or a patch's operations, or `delete`."),
        after,
        adds={"revisions": about([8], "Those of the writes in `state`.")},
        errors=[LeaseLost, PatchMismatch, RevisionMismatch],
        around=staging.send_ack,
    )
