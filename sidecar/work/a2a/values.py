"""A delivery as an outside agent's message, and that agent's parts as a result. No I/O."""

from collections.abc import Iterable, Mapping

import msgspec
import orjson
from msgspec import Raw

from sidecar.core.formats.documents import NULL, Fields, as_batch, as_object, is_array
from sidecar.work.a2a.protocol import text_in

_EMPTY = (b"null", b"{}")
_CONTEXT = ("input", "results", "errors")


def parts_of_work(event: bytes, extra: Mapping[str, object], only_text: bool) -> list[object]:
    """The event's data, and for a task one more part with what else its delivery has."""
    fields = as_object(Raw(event))
    data = fields.get("data", NULL)
    given = {name: orjson.dumps(extra.get(name)) for name in _CONTEXT}
    context = {name: Raw(value) for name, value in given.items() if value not in _EMPTY}
    if binary := fields.get("data_base64"):
        parts: list[object] = [{"raw": binary}]
    else:
        parts = [] if data == NULL and context else parts_of(data, only_text)
    return [*parts, _data_part(Raw(msgspec.json.encode(context)), only_text)] if context else parts


def parts_of(value: Raw, only_text: bool) -> list[object]:
    """`{"text"}` and `{"text", "parts"}` are what the sidecar's own MCP tools and A2A agents are given."""
    fields = as_object(value) if memoryview(value)[0] == ord("{") else {}
    if fields and fields.keys() <= {"text", "parts"}:
        if is_array(parts := fields.get("parts", NULL)) and (listed := as_batch(parts, "'parts'")):
            return list(listed)
        if fields.keys() == {"text"} and text_in(fields["text"]) is not None:
            value = fields["text"]
    if text_in(value) is not None:
        return [{"text": value}]
    return [_data_part(Raw(b"{}") if value == NULL else value, only_text)]


def _data_part(value: Raw, only_text: bool) -> object:
    return {"text": bytes(value).decode()} if only_text else {"data": value}


def text_of(groups: Iterable[list[Fields]]) -> str:
    """The parts of one artifact are the chunks of one text."""
    texts = ("".join(text_in(part.get("text", NULL)) or "" for part in parts) for parts in groups)
    return "\n".join(filter(None, texts))


def value_of(groups: list[list[Fields]]) -> Raw:
    """Text if it is all text, a lone data part's value, or else `{"text", "parts"}`."""
    parts = [part for group in groups for part in group]
    if not parts:
        return NULL
    if len(parts) == 1 and parts[0].get("data", NULL) != NULL:
        return parts[0]["data"]
    is_text = all(text_in(part.get("text", NULL)) is not None for part in parts)
    return Raw(msgspec.json.encode(text_of(groups) if is_text else {"text": text_of(groups), "parts": parts}))
