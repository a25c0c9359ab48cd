"""Shows a command's stderr line by line, at a rate that a log can take."""

import time
from collections.abc import Callable

_LINES_A_SECOND = 1000
_LINE_BYTES = 64 * 1024


class Echo:
    def __init__(self, show: Callable[[str], None]) -> None:
        self._show = show
        self._partial_line = b""
        self._second = 0
        self._allowed = 0
        self._skipped = 0

    def write(self, chunk: bytes) -> None:
        if (second := int(time.monotonic())) != self._second:
            self._second, self._allowed = second, _LINES_A_SECOND
            self._report_skipped()
        text = self._partial_line + chunk
        if len(text) > _LINE_BYTES and b"\n" not in chunk:
            text += b"\n"
        *lines, rest = text.split(b"\n", self._allowed)
        self._allowed -= len(lines)
        self._skipped += rest.count(b"\n")
        self._partial_line = rest.rpartition(b"\n")[2]
        for line in lines:
            self._show(line.decode(errors="replace").removesuffix("\r"))

    def close(self) -> None:
        if self._partial_line:
            self.write(b"\n")
        self._report_skipped()

    def _report_skipped(self) -> None:
        if self._skipped:
            self._show(f"({self._skipped} more lines came too fast to show)")
            self._skipped = 0
