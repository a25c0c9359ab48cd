"""Asks a streamed chat for its usage on the sidecar's behalf, and keeps the answer from a caller who did not ask."""

import re

import msgspec
import orjson

from sidecar.providers.proxy.sse import EventSplitter

ASKED_FIELDS = ("stream", "stream_options.include_usage")
# In place of the closing brace of a body that is too large to be held. Of a repeated key, parsers keep the last.
LAST_MEMBER = b',"stream_options":{"include_usage":true}}'

_Members = dict[str, msgspec.Raw]
_EVENT_END = re.compile(rb"(?:\r\n|\r(?!\n)|\n){2}")
_HAS_USAGE = re.compile(rb'"usage"\s*:\s*\{')
_LONGEST_EVENT = 16 * 1024  # a longer one is not the usage, and need not be held
_LONGEST_END = len(b"\r\n\r\n")


def with_usage_asked(body: bytes) -> bytes | None:
    """Every other value keeps its text. None for a body that the provider will refuse anyway."""
    try:
        members = msgspec.json.decode(body, type=_Members)
        options: _Members | None = msgspec.json.decode(members.get("stream_options", b"null"), type=_Members | None)
    except (ValueError, RecursionError):
        return None
    return msgspec.json.encode({**members, "stream_options": {**(options or {}), "include_usage": True}})


class UsageChunkFilter:
    """Passes each event on as soon as it is whole, but for one that has usage and no choices."""

    def __init__(self) -> None:
        self._held = b""
        self._is_passing = False  # amid an event whose start has left
        self._line_feed: bytes | None = None  # after an event that ended in CR, what becomes of an LF that follows

    def feed(self, data: bytes, is_last: bool) -> bytes:
        kept, start = [], 0
        if data and self._line_feed is not None:
            kept.append(self._line_feed if data.startswith(b"\n") else b"")
            data, self._line_feed = data.removeprefix(b"\n"), None
        held = self._held + data
        for end in _EVENT_END.finditer(held):
            event, start = held[start : end.end()], end.end()
            is_kept = self._is_passing or not _is_only_usage(event)
            kept.append(event if is_kept else b"")
            if start == len(held) and event.endswith(b"\r"):
                self._line_feed = b"\n" if is_kept else b""
            self._is_passing = False
        if is_last or len(held) - start > _LONGEST_EVENT + _LONGEST_END:
            stop = len(held) if is_last else len(held) - _LONGEST_END
            kept.append(held[start:stop])
            start, self._is_passing = stop, True
        self._held = held[start:]
        return b"".join(kept)


def _is_only_usage(event: bytes) -> bool:
    if len(event) > _LONGEST_EVENT or not _HAS_USAGE.search(event):
        return False
    try:
        chunk = orjson.loads(b"".join(filter(None, EventSplitter().feed(event))))
    except orjson.JSONDecodeError:
        return False
    return isinstance(chunk, dict) and "usage" in chunk and not (chunk.get("choices") or chunk.get("error"))
