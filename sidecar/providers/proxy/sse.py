"""Reads server-sent events from pieces cut anywhere, without holding an event or a line."""

from collections.abc import Iterator

_BOM = b"\xef\xbb\xbf"
_DATA = b"data: "


class EventSplitter:
    def __init__(self) -> None:
        self._is_first_line = True
        self._follows_cr = False
        self._line_start = b""  # held until it shows which field the line is
        self._is_data: bool | None = None
        self._has_data = False

    def feed(self, data: bytes) -> Iterator[bytes | None]:
        """Pieces of an event's data, and None at the end of each event that has any."""
        if not data:
            return
        ends_in_cr = data.endswith(b"\r")
        if self._follows_cr:
            data = data.removeprefix(b"\n")
        self._follows_cr = ends_in_cr
        for line in data.splitlines(keepends=True):
            text = line.rstrip(b"\r\n")
            is_whole = len(text) < len(line)
            if self._is_data is None:
                yield from self._begin(text, is_whole)
            elif self._is_data:
                yield text
            if is_whole:
                self._is_data = None

    def _begin(self, text: bytes, is_whole: bool) -> Iterator[bytes | None]:
        text = self._line_start + text
        if not is_whole and len(text) < len(_BOM + _DATA):
            self._line_start = text
            return
        if self._is_first_line:
            text = text.removeprefix(_BOM)
        self._line_start, self._is_first_line = b"", False
        name, _, value = text.partition(b":")
        self._is_data = name == b"data"
        if self._is_data:
            yield (b"\n" if self._has_data else b"") + value.removeprefix(b" ")
            self._has_data = True
        elif not text and self._has_data:
            self._has_data = False
            yield None
