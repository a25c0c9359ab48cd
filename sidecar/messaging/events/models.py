"""An event on its way into the log, and the rules for its attributes."""

import base64
import binascii
import math
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import msgspec
import orjson
from msgspec import Raw

from sidecar.api.policy.rights import Right
from sidecar.core.errors import InvalidRequest, SidecarError
from sidecar.core.formats.documents import NULL, as_object, check_size
from sidecar.core.formats.fields import Pattern, Priority, text
from sidecar.core.formats.names import check_name, check_reference, shown, unknown
from sidecar.core.formats.patterns import check_own_type
from sidecar.core.formats.tenants import tenant_name
from sidecar.core.formats.times import format_time, parse_moment, parse_time
from sidecar.core.formats.traceparents import is_traceparent
from sidecar.core.formats.uris import parse_uris, source_of
from sidecar.core.log.entries import Entry, Head
from sidecar.messaging.events.identity import dedup_key

PUBLISH = Right(
    "publish", Pattern, allows="Publishing and emitting such events, and giving that type to a task or a job"
)
READ = Right("read", Pattern, allows="Reading such events, subscribing to them, and waiting for them in a step")

EXTENSION_NAME = re.compile(r"[a-z0-9]{1,64}")

STAMPED = ("agent", "sequence")
RESERVED = ("expires", "replyto", "parent")
_OPTIONAL_IN_HEAD = Head.__struct_fields__[3:-2]

_decode_text = msgspec.json.Decoder(str).decode


@dataclass(slots=True)
class Event:
    # Plain values for the attributes that the sidecar understands; other extensions keep their JSON.
    attributes: dict[str, Any] = field(default_factory=dict)
    data: bytes | None = None  # JSON, exactly as it was sent
    is_emitted: bool = False
    # Shared by the events of one request, for publish steps to remember things in.
    request_notes: dict[str, Any] = field(default_factory=dict)
    # The array that it came in, and its index there.
    place: tuple[str, int] | None = None
    # The `agent` that it came with, as one does that was read from the log.
    earlier_agent: str | None = None

    @property
    def tenant(self) -> str | None:
        return tenant_name(orjson.dumps(self.attributes["tenant"])) if "tenant" in self.attributes else None

    def known_source(self, agent: str) -> str:
        """The source in its identity. For one that was made from an agent's name, that is the name as it stands."""
        source: str = self.attributes.get("source", agent)
        return next((name for name in (agent, self.earlier_agent) if name and source == source_of(name)), source)

    def to_entry(self, agent: str, now: float) -> Entry:
        attributes = {"specversion": "1.0", "source": source_of(agent), **self.attributes, "agent": agent}
        if "time" not in attributes:
            attributes["time"] = format_time(int(now * 1000))
        # A delay is stored as the time that it comes to, so that it means the same whenever the event is queued.
        if isinstance(delay := attributes.get("notbefore"), float):
            attributes["notbefore"] = format_time(math.ceil((now + delay) * 1000))
        if self.data is not None:
            attributes["data"] = orjson.Fragment(self.data)
        head = Head(attributes["id"], attributes["type"], agent, *map(attributes.get, _OPTIONAL_IN_HEAD))
        head.tenant = self.tenant
        return Entry(dedup_key(self.known_source(agent), head.type, head.id), head, orjson.dumps(attributes))


def _check_version(version: str) -> None:
    if version != "1.0":
        raise ValueError(f"must be '1.0', not {shown(version)}")


def _check_traceparent(text: str) -> None:
    if not is_traceparent(text):
        raise ValueError(f"{shown(text)} is not a W3C trace parent: 00-<32 hex digits>-<16 hex digits>-01")


def _check_base64(text: str) -> None:
    try:
        base64.b64decode(text, validate=True)
    except (binascii.Error, ValueError):
        raise ValueError("is not base64") from None


def _any_text(text: str) -> None:
    pass


ATTRIBUTES: dict[str, Callable[[str], object]] = {
    "type": check_own_type,
    "id": check_name,
    "source": check_reference,
    "subject": check_reference,
    "specversion": _check_version,
    "datacontenttype": check_name,
    "dataschema": _any_text,
    "data_base64": _check_base64,
    "run": check_name,
    "task": check_name,
    "cause": check_name,
    "clock": _any_text,
    "schemaversion": check_name,
    "traceparent": _check_traceparent,
}


def _time(value: object) -> str:
    parse_time(text(value))
    return text(value).strip().upper().replace(" ", "T")


def _notbefore(value: object) -> str | float:
    moment = parse_moment(value)
    return _time(moment) if isinstance(moment, str) else moment


# These may be written in several ways, and are stored in one.
NORMALISED: dict[str, Callable[[object], object]] = {
    "time": _time,
    "priority": lambda value: int(Priority.parse(value)),
    "notbefore": _notbefore,
    "artifacts": parse_uris,
}


def parse_event(document: Raw) -> Event:
    """An event in structured mode."""
    check_size(len(document), "The event")
    fields = as_object(document, "An event")
    data = fields.pop("data", None)
    event = event_from_attributes(fields)
    if data is not None and not (data == NULL and "data_base64" in event.attributes):
        if "data_base64" in event.attributes:
            raise InvalidRequest("An event has 'data' or 'data_base64', not both.")
        event.data = bytes(data)
    return event


def parse_events(documents: list[Raw], where: str) -> list[Event]:
    events = []
    for index, document in enumerate(documents):
        try:
            events.append(parse_event(document))
        except SidecarError as error:
            raise error.about_item(where, index) from None
        events[-1].place = where, index
    return events


def event_from_attributes(fields: dict[str, Raw]) -> Event:
    event = Event()
    if "agent" in fields:
        with suppress(ValueError, msgspec.DecodeError):
            event.earlier_agent = check_name(_decode_text(fields["agent"]))
    for name, value in fields.items():
        if value == NULL or name in STAMPED:
            continue
        try:
            if check := ATTRIBUTES.get(name):
                event.attributes[name] = _decode_text(value)
                check(event.attributes[name])
            elif parse := NORMALISED.get(name):
                event.attributes[name] = parse(msgspec.json.decode(value))
            else:
                _check_extension(name, value)
                event.attributes[name] = orjson.Fragment(bytes(value))
        except msgspec.DecodeError:
            raise InvalidRequest(f"'{name}': {'must be text' if name in ATTRIBUTES else 'is out of range'}.") from None
        except ValueError as error:
            raise InvalidRequest(f"'{name}': {error}.") from None
    if "type" not in event.attributes:
        slips = [name for name in event.attributes if name not in ATTRIBUTES | NORMALISED]
        hint = f" It has {shown(slips[0])}." if slips else ""
        raise InvalidRequest(f"An event needs a 'type', such as 'research.done'.{hint}")
    return event


def _check_extension(name: str, value: Raw) -> None:
    if name in RESERVED or name.startswith("sidecar"):
        raise InvalidRequest(f"The attribute {shown(name)} is reserved; choose another name.")
    if not EXTENSION_NAME.fullmatch(name) or memoryview(value)[0] in b"[{":
        raise InvalidRequest(
            f"{unknown('field', name, [*ATTRIBUTES, *NORMALISED, 'data'])} An extension of your own needs a name "
            "of lower-case letters and digits, and a value that is text, a number or a boolean."
        )
