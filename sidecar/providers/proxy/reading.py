"""Reads a few fields of a body as it passes: JSON or a stream of events, compressed or not."""

import zlib
from collections.abc import Mapping
from functools import lru_cache

from sidecar.api.http.inflating import Inflater
from sidecar.providers.proxy.aws_events import FrameSplitter
from sidecar.providers.proxy.picking import Picker, Scalar, Wanted
from sidecar.providers.proxy.sse import EventSplitter

_wanted = lru_cache(maxsize=256)(Wanted)
SPLITTERS: dict[str, type[EventSplitter | FrameSplitter]] = {
    "text/event-stream": EventSplitter,
    "application/vnd.amazon.eventstream": FrameSplitter,
}


def media_type(headers: Mapping[str, str]) -> str:
    return headers.get("Content-Type", "").partition(";")[0].strip().lower()


def is_event_stream(headers: Mapping[str, str]) -> bool:
    return media_type(headers) in SPLITTERS


def is_media(headers: Mapping[str, str]) -> bool:
    """Such a body has no fields, and would be slow to scan."""
    return media_type(headers).startswith(("audio/", "image/", "video/", "application/octet-stream"))


class BodyReader:
    def __init__(self, paths: tuple[str, ...], headers: Mapping[str, str]) -> None:
        self.is_readable = True
        self._wanted = _wanted(paths)
        self._inflater = Inflater(headers.get("Content-Encoding", ""))
        self._events = SPLITTERS[media_type(headers)]() if is_event_stream(headers) else None
        self._picker = Picker(self._wanted)
        self._in_events: dict[str, Scalar] = {}
        self._found: dict[str, Scalar] | None = None

    def feed(self, data: bytes) -> None:
        if not (self.is_readable and self._wanted.paths):
            return
        self._found = None
        try:
            for piece in self._inflater.pieces(data):
                for part in self._events.feed(piece) if self._events else (piece,):
                    if part is None:
                        self._end_event()
                    else:
                        self._picker.feed(part)
        except zlib.error:
            self.is_readable = False

    def _end_event(self) -> None:
        for path, value in self._picker.found().items():
            # Some hosts write a zero for a count that they do not repeat.
            if value or path not in self._in_events:
                self._in_events[path] = value
        self._picker = Picker(self._wanted)

    def found(self) -> dict[str, Scalar]:
        """The latest value of each field so far."""
        if self._found is None:
            self._found = self._in_events if self._events else self._picker.found()
        return self._found

    def peek(self, path: str) -> Scalar | None:
        """Also looks into an event that has not ended."""
        return self._in_events.get(path, self._picker.found().get(path))
