"""Finds a model's text in its reply as that passes. It goes by shape, since hosts serve each other's formats."""

import zlib
from collections.abc import Iterator, Mapping
from typing import Any

import orjson

from sidecar.api.http.inflating import Inflater
from sidecar.providers.proxy.reading import SPLITTERS, is_media, media_type
from sidecar.providers.proxy.recording import REPLY_BYTES

_LINES = ("application/x-ndjson", "application/jsonl")
_TEXT_TYPES = (None, "text", "output_text", "text_delta", "refusal", "message", "message.output", "model_output")
# Events that bring a piece of the text, by its field. Those that repeat the whole at the end are passed over.
_DELTAS = {
    "response.output_text.delta": "delta",
    "response.refusal.delta": "delta",
    "content_block_start": "content_block",
    "content_block_delta": "delta",
    "content.delta": "delta",
    "step.delta": "delta",
    "message.output.delta": "content",
}


class TextReader:
    def __init__(self, headers: Mapping[str, str]) -> None:
        kind = media_type(headers)
        self._inflater = Inflater(headers.get("Content-Encoding", ""))
        self._events = SPLITTERS[kind]() if kind in SPLITTERS else _LineSplitter() if kind in _LINES else None
        self._document = bytearray()
        self._is_readable = not is_media(headers)

    def feed(self, data: bytes, is_last: bool = False) -> str:
        """The text that is complete with this piece. A reply that is no stream has it all at its end."""
        found: list[str] = []
        try:
            for piece in self._inflater.pieces(data) if self._is_readable else ():
                for part in self._events.feed(piece) if self._events else (piece,):
                    if part is None:
                        found += self._end_document()
                    elif len(self._document) <= REPLY_BYTES:
                        self._document += part
        except zlib.error:
            self._is_readable = False
        return "".join([*found, *self._end_document()] if is_last else found)

    def _end_document(self) -> list[str]:
        document, self._document = self._document, bytearray()
        try:
            value = orjson.loads(document)
        except orjson.JSONDecodeError:
            return []
        # Without `alt=sse`, Gemini's stream is one array.
        return [text for it in (value if isinstance(value, list) else [value]) for text in self._texts(it)]

    def _texts(self, it: object) -> Iterator[str]:
        if not isinstance(it, dict):
            return
        kind = it.get("type") or it.get("event_type")
        if isinstance(kind, str) and kind in _DELTAS:
            yield from _content(it.get(_DELTAS[kind]))
        elif choice := _first(it.get("choices")):
            yield from _content(choice.get("delta") or choice.get("message") or choice.get("text"))
        elif candidate := _first(it.get("candidates")):
            yield from _content(candidate.get("content"))
        elif self._events and kind:
            return
        elif "urls" in it:  # a prediction of Replicate's, whose `output` is tokens, or else files' addresses
            yield from (text for text in _content(it.get("output")) if not text.startswith(("https://", "data:")))
        else:
            fields = ("delta", "content", "output", "outputs", "steps", "message", "response")
            yield from _content(next((it[name] for name in fields if it.get(name)), None))


class _LineSplitter:
    def feed(self, data: bytes) -> Iterator[bytes | None]:
        *lines, rest = data.split(b"\n")
        for line in lines:
            yield line
            yield None
        yield rest


def _first(choices: object) -> dict[str, Any] | None:
    """Several answers to one request would be mixed up."""
    listed = choices if isinstance(choices, list) else ()
    return next((it for it in listed if isinstance(it, dict) and not it.get("index")), None)


def _content(it: object) -> Iterator[str]:
    """What is meant for a reader, without reasoning and tool calls."""
    if isinstance(it, str):
        yield it
    elif isinstance(it, list):
        for part in it:
            yield from _content(part)
    elif isinstance(it, dict) and it.get("type") in _TEXT_TYPES and not it.get("thought"):
        fields = ("text", "content", "parts", "message", "refusal")
        yield from _content(next((it[name] for name in fields if it.get(name)), None))
