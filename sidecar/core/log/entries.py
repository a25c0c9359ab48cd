"""An event as the log holds it: CloudEvents JSON without `sequence`, which only the log can know."""

from dataclasses import dataclass
from typing import Annotated
from urllib.parse import quote, unquote

import msgspec
import orjson
from msgspec import Meta, Raw, Struct

from sidecar.core.errors import SidecarError
from sidecar.core.formats.documents import NULL, read_document
from sidecar.core.formats.limits import NESTING
from sidecar.core.formats.names import check_name, check_reference, digest
from sidecar.core.formats.patterns import check_type
from sidecar.core.formats.tenants import tenant_name
from sidecar.core.formats.times import format_time, parse_time
from sidecar.core.formats.uris import source_of
from sidecar.core.nats.stream import Message
from sidecar.core.redis.script_protocol import Address, Emitted

KEY_HEADER = "Nats-Msg-Id"
_ADDRESS_HEADER = "Sidecar-To"


class Head(Struct, omit_defaults=True):
    """The attributes that Redis gets to see: enough to route, audit and emit from an event without its payload."""

    id: str
    type: str
    agent: str
    run: str | None = None
    task: str | None = None
    subject: str | None = None
    traceparent: str | None = None
    priority: Annotated[int, Meta(ge=0, le=9)] | None = None
    notbefore: str | None = None
    tenant: str | None = None
    region: str | None = None  # its origin, if that is another

    def pack(self) -> str:
        """JSON that scripts mostly pass on unread, with the names that it has as part of an audit record."""
        return _encode(_PackedHead(*msgspec.structs.astuple(self))).decode()

    @staticmethod
    def unpack(packed: str) -> "Head":
        return Head(*msgspec.structs.astuple(_decode_packed_head(packed)))


class _PackedHead(Head, rename={"id": "event", "agent": "producer"}):
    id: str
    agent: str


class _LoggedHead(Head, rename={"region": "sidecarregion"}):
    region: str | None = None
    tenant: Raw = NULL  # type: ignore[assignment]


_encode = msgspec.json.Encoder().encode
_decode_logged_head = msgspec.json.Decoder(_LoggedHead).decode
_decode_packed_head = msgspec.json.Decoder(_PackedHead).decode


def _decode_head(body: bytes | Raw) -> Head:
    *fields, tenant, region = msgspec.structs.astuple(_decode_logged_head(body))
    head = Head(*fields)
    head.tenant, head.region = tenant_name(bytes(tenant)), region
    return head


@dataclass(slots=True)
class Entry:
    key: str  # what the log deduplicates on
    head: Head | None  # None for something in the log that is not an event
    body: bytes
    to: Address | None = None
    sequence: int = 0
    logged_at: float | None = None  # unknown for one that has only just been appended

    def headers(self) -> dict[str, str]:
        if self.to:
            return {KEY_HEADER: self.key, _ADDRESS_HEADER: quote(msgspec.json.encode(self.to))}
        return {KEY_HEADER: self.key}


def format_sequence(sequence: int) -> str:
    return f"{sequence:016d}"


def event_json(body: bytes, sequence: int) -> bytes:
    return b'%b,"sequence":"%016d"}' % (body[:-1], sequence)


def entry_from_message(message: Message) -> Entry:
    """Anyone with access to NATS can write to the log, so nothing about a message is taken on trust."""
    key = message.headers.get(KEY_HEADER, "")
    try:
        # In binary mode the limit is on the data alone, so the event around it may be one level deeper.
        head = _decode_head(read_document(message.body, NESTING + 1))
        check_type(head.type)
        for name in (head.id, head.agent, head.run, head.task, head.traceparent):
            if name is not None:
                check_name(name)
        if head.subject is not None:
            check_reference(head.subject)
        if head.notbefore is not None:
            parse_time(head.notbefore)
        address = message.headers.get(_ADDRESS_HEADER)
        to = msgspec.json.decode(unquote(address), type=Address) if address else None
        if message.body.startswith(b"{") and message.body.endswith(b"}"):
            return Entry(key, head, message.body, to, message.sequence, message.stored_at())
    except (ValueError, msgspec.DecodeError, SidecarError):
        pass
    return Entry(key, None, message.body, None, message.sequence)


def entry_from_outbox(emitted: Emitted) -> Entry:
    key, body = emitted.key, emitted.body.encode()
    if notice := emitted.notice:
        key = digest("notice", emitted.key)
        attributes = {"specversion": "1.0", "id": key, "type": emitted.type}
        stamps = {"time": format_time(notice.time), "agent": notice.agent}
        data = {"data": orjson.Fragment(notice.data)} if notice.data else {}
        source = {"source": source_of(str(notice.attributes.get("source", "sidecar")))}
        body = orjson.dumps(attributes | stamps | notice.attributes | source | data)
    return Entry(key, _decode_head(body), body, emitted.to)
