"""The socket's frames: calls in, replies out. A body is never decoded here, so it keeps its bytes."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Annotated, NamedTuple

import msgspec
from msgspec import Meta, Raw

from sidecar.api.call import Answer
from sidecar.api.operation import JSON_TYPE
from sidecar.core.errors import InvalidRequest, SidecarError, TooLarge
from sidecar.core.formats.counting import has_too_many_items
from sidecar.core.formats.documents import read_document
from sidecar.core.formats.limits import NAME_BYTES, NESTING, SOCKET_FRAME_ITEMS
from sidecar.core.formats.models import Model, decode

Id = int | Annotated[str, Meta(max_length=NAME_BYTES)]


class Message(Model, gc=False):
    """A call, or the cancel of one."""

    id: Id
    method: Annotated[str, Meta(max_length=16)] = ""
    path: str = ""
    body: Raw = Raw()
    headers: dict[str, str] | None = None
    cancel: bool = False


class Unreadable(NamedTuple):
    id: Id | None  # None if not even that could be read
    error: SidecarError


_decode_frame = msgspec.json.Decoder(Message | list[Message]).decode
_decode_message = msgspec.json.Decoder(Message).decode
_encode = msgspec.json.Encoder().encode
# The standard library's parser also takes NaN and half a surrogate pair, so it finds the id beside such a body.
_scan = json.JSONDecoder(strict=False).raw_decode
_MOST_SCANNED = 1_000_000  # values, each of which that parser builds
_SPACE = re.compile(r"[ \t\r\n]*")
_TOO_MANY = f"A frame may have {SOCKET_FRAME_ITEMS} items. None of this one's has run; send several."


def read_frame(frame: str) -> Sequence[Message | Unreadable]:
    """A bad item spoils no other, unless the frame cannot be split into items."""
    frame = frame.removeprefix("\ufeff")
    if has_too_many_items(frame):
        return [Unreadable(None, TooLarge(_TOO_MANY))]
    try:
        found = _decode_frame(frame)
    except (msgspec.DecodeError, RecursionError) as fault:
        if sum(map(frame.count, "[{,")) > _MOST_SCANNED:
            return [Unreadable(None, InvalidRequest(f"The frame has a bad item, and none of it has run: {fault}."))]
        try:
            return [_read_item(value, text) for value, text in _split(frame)]
        except (ValueError, RecursionError) as error:
            cause = f"the nesting limit is {NESTING} levels" if isinstance(error, RecursionError) else str(error)
            return [Unreadable(None, InvalidRequest(f"The frame is not valid JSON, so none of it has run: {cause}."))]
        except TooLarge as error:
            return [Unreadable(None, error)]
    if not isinstance(found, list):
        return [found]
    return found if len(found) <= SOCKET_FRAME_ITEMS else [Unreadable(None, TooLarge(_TOO_MANY))]


def _split(frame: str) -> Iterator[tuple[object, str]]:
    """Each item's value and its text."""
    at = _past_space(frame, 0)
    if not frame.startswith("[", at):
        yield json.loads(frame, strict=False), frame
        return
    for _ in range(SOCKET_FRAME_ITEMS):
        start = _past_space(frame, at + 1)
        value, end = _scan(frame, start)
        yield value, frame[start:end]
        at = _past_space(frame, end)
        if not frame.startswith(",", at):
            if frame[at:].rstrip(" \t\r\n") != "]":
                raise json.JSONDecodeError("Expecting ',' or the closing ']'", frame, at)
            return
    raise TooLarge(_TOO_MANY)


def _past_space(frame: str, at: int) -> int:
    space = _SPACE.match(frame, at)
    return space.end() if space else at


def _read_item(value: object, text: str) -> Message | Unreadable:
    if not isinstance(value, dict):
        return Unreadable(None, InvalidRequest("A frame must be a JSON object, or a list of them."))
    try:
        return _decode_message(text)
    except (msgspec.DecodeError, RecursionError):
        pass
    try:
        return decode(Message, read_document(text.encode(), NESTING + 1))  # which explains, or leaves out nulls
    except InvalidRequest as error:
        return Unreadable(_id_in(value), error)


def _id_in(item: dict[str, object]) -> Id | None:
    try:
        return _decode_message(_encode({"id": item.get("id")})).id
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None


def reply_to(id: Id | None, answer: Answer) -> bytes:
    """Raises for an answer that is not JSON."""
    body, status, headers, _ = answer
    kind = headers.get("Content-Type")
    if body and kind != JSON_TYPE and kind != "application/problem+json":
        raise InvalidRequest("This answer is not JSON, so it needs an HTTP request of its own.")
    more = b""
    if len(headers) > (kind is not None):
        more = b',"headers":' + _encode({name: it for name, it in headers.items() if name != "Content-Type"})
    return b'{"id":%b,"status":%d%b,"body":%b}' % (_encode(id), status, more, body.rstrip() or b"null")


def frame_of(items: list[bytes]) -> bytes:
    return items[0] if len(items) == 1 else b"[%b]" % b",".join(items)
