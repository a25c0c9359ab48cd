"""MCP's messages. There is no I/O here, so that `sidecar mcp` can import it.

The protocol has two eras. Up to 2025-11-25 a client begins with `initialize`. From 2026-07-28 each request names its
revision in `_meta`, and repeats that and what it calls in headers. This server keeps no session in either.
"""

import base64
import re
from contextlib import suppress
from typing import NamedTuple

import msgspec
from msgspec import Raw
from multidict import MultiMapping

from sidecar.core.errors import InvalidRequest
from sidecar.core.formats.documents import NULL, Fields, as_object, is_array, read_document
from sidecar.core.formats.limits import NAME_BYTES, NESTING
from sidecar.core.formats.names import shown

OLD_REVISIONS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
NEW_REVISIONS = ("2026-07-28",)
# Some clients give up on a call after 60 s.
LONGEST_WAIT = 50

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
UNKNOWN_METHOD = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
HEADER_MISMATCH = -32020
UNKNOWN_REVISION = -32022

_REVISION_HEADER = "MCP-Protocol-Version"
_REVISION_KEY = "io.modelcontextprotocol/protocolVersion"
_CAPABILITIES_KEY = "io.modelcontextprotocol/clientCapabilities"
_ID = re.compile(rb'-?[0-9]+|".*"')
_PLAIN_HEADER = re.compile(r"(?!=\?)[!-~]+")
_ENCODED_HEADER = re.compile(r"=\?base64\?(.*)\?=")
_ENVELOPE_LEVELS = 2  # above a tool's arguments, which may be as deep as a body


class RpcError(Exception):
    def __init__(self, code: int, message: str, data: object = None, id: Raw | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.id = id  # of a request that could not be read whole
        self._error = {"code": code, "message": message} | ({} if data is None else {"data": data})

    def reply_to(self, id: Raw | None) -> bytes:
        return msgspec.json.encode({"jsonrpc": "2.0", "id": id, "error": self._error})


class Message(NamedTuple):
    id: Raw | None  # None if it expects no reply
    method: str
    params: Fields
    meta: Fields

    @property
    def revision(self) -> str | None:
        return text_in(self.meta, _REVISION_KEY)

    @property
    def progress_token(self) -> Raw | None:
        token = self.meta.get("progressToken")
        return token if token and _is_id(token) else None

    def reply(self, result: object) -> bytes:
        return msgspec.json.encode({"jsonrpc": "2.0", "id": self.id, "result": result})

    def is_new_era(self, headers: MultiMapping[str]) -> bool:
        return (
            _REVISION_KEY in self.meta or headers.get(_REVISION_HEADER, OLD_REVISIONS[0]).strip() not in OLD_REVISIONS
        )

    def headers(self) -> dict[str, str]:
        """Those that a client of the new era sends with it."""
        return {name: _for_a_header(text) for name, text in self._mirrored().items()} if self.revision else {}

    def check_new_era(self, headers: MultiMapping[str]) -> None:
        """A gateway may have routed or allowed the request by its headers, so they must say what the body does."""
        revision = self.revision
        if revision is None or not _is_object(self.meta.get(_CAPABILITIES_KEY, NULL)):
            raise RpcError(
                INVALID_PARAMS,
                f"params._meta needs '{_REVISION_KEY}' as text and '{_CAPABILITIES_KEY}' as an object, "
                f"unless the header {_REVISION_HEADER} is one of {', '.join(OLD_REVISIONS)}.",
            )
        for name, text in self._mirrored().items():
            if [_from_a_header(it) for it in headers.getall(name, [])] != [text]:
                raise RpcError(HEADER_MISMATCH, f"Send the header {name} once, with {shown(text)} as in the body.")
        if revision not in NEW_REVISIONS:
            data = {"supported": NEW_REVISIONS, "requested": revision}
            raise RpcError(UNKNOWN_REVISION, f"The protocol version {shown(revision)} is not supported here.", data)

    def _mirrored(self) -> dict[str, str]:
        tool = text_in(self.params, "name") if self.method == "tools/call" else None
        texts = {_REVISION_HEADER: self.revision, "Mcp-Method": self.method, "Mcp-Name": tool}
        return {name: text for name, text in texts.items() if text is not None}


def read_message(body: bytes) -> Message:
    if not body.strip():
        raise RpcError(PARSE_ERROR, "The body is empty; send one JSON-RPC message.")
    try:
        document = read_document(body, NESTING + _ENVELOPE_LEVELS)
    except InvalidRequest as error:
        raise RpcError(PARSE_ERROR, error.detail) from None
    if not _is_object(document):
        advice = "; send each of a batch by itself" if is_array(document) else ""
        raise RpcError(INVALID_REQUEST, f"A message must be a JSON object{advice}.")
    fields = as_object(document)
    id, method = fields.get("id"), text_in(fields, "method")
    is_reply = "method" not in fields and ("result" in fields or "error" in fields)
    if is_reply:  # this server asks nothing, and to answer a reply could start a loop
        return Message(None, "", {}, {})
    if id is not None and not _is_id(id):
        raise RpcError(INVALID_REQUEST, f"'id' must be text or a whole number, of at most {NAME_BYTES} bytes.")
    if text_in(fields, "jsonrpc") != "2.0" or method is None:
        raise RpcError(INVALID_REQUEST, 'A message needs "jsonrpc": "2.0" and a "method", as text.', id=id)
    params = object_in(fields, "params", id)
    return Message(id, method, params, object_in(params, "_meta", id))


def notification(method: str, params: object) -> bytes:
    return msgspec.json.encode({"jsonrpc": "2.0", "method": method, "params": params})


def text_in(fields: Fields, name: str) -> str | None:
    """None if it is absent, or is not text."""
    try:
        return msgspec.json.decode(fields.get(name, NULL), type=str)
    except msgspec.DecodeError:
        return None


def object_in(fields: Fields, name: str, id: Raw | None = None) -> Fields:
    """Empty if it is absent or null."""
    value = fields.get(name, NULL)
    if value != NULL and not _is_object(value):
        raise RpcError(INVALID_PARAMS, f"'{name}' must be a JSON object.", id=id)
    return {} if value == NULL else as_object(value)


def _is_object(value: Raw) -> bool:
    return memoryview(value)[0] == ord("{")


def _is_id(value: Raw) -> bool:
    return len(value) <= NAME_BYTES and _ID.fullmatch(value) is not None


def _for_a_header(text: str) -> str:
    return text if _PLAIN_HEADER.fullmatch(text) else f"=?base64?{base64.b64encode(text.encode()).decode()}?="


def _from_a_header(value: str) -> str | None:
    if not (encoded := _ENCODED_HEADER.fullmatch(value := value.strip(" \t"))):
        return value
    with suppress(ValueError):
        return base64.b64decode(encoded[1], validate=True).decode()
    return None
