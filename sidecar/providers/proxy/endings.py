"""Sees a stream's last event. An SDK may stop reading there, so to its caller that is the reply's end."""

import re

from sidecar.providers.proxy.sse import EventSplitter

_DONE = b"[DONE]"
# A quote inside a JSON string is escaped, so no text that a model writes can match.
_LAST = re.compile(
    rb'"(?:event_)?type"\s*:\s*"(?:response\.(?:completed|incomplete)|message_stop|interaction\.completed?'
    rb'|conversation\.response\.done)"'
)
# A stream that opens so always has a last event.
_FIRST = re.compile(rb'\s*\{\s*"type"\s*:\s*"(?:response\.created|message_start)"')
_FAILED = re.compile(rb'\s*\{\s*"(?:error"\s*:\s*[{"]|(?:event_)?type"\s*:\s*"(?:error|response\.failed)")')
# An event's type is among its first or its last fields.
_EDGE_BYTES = 256


class Ending:
    def __init__(self, is_one_answer: bool) -> None:
        """Without `is_one_answer`, a stream may go on after a message has ended, and only [DONE] counts."""
        self.has_come = False
        self._has_failed = False  # the provider has reported an error in place of the rest
        self._is_promised = False
        self._is_one_answer = is_one_answer
        self._events = EventSplitter()
        self._start = self._end = b""

    @property
    def is_short(self) -> bool:
        """Whether the stream is no whole answer if it stops here. A gateway may end a broken one in good order."""
        return self._has_failed or (self._is_promised and not self.has_come)

    def feed(self, data: bytes) -> None:
        for part in self._events.feed(data):
            if part is None:
                self._end_event()
                continue
            self._start += part[: _EDGE_BYTES - len(self._start)]
            self._end = (self._end + part[-_EDGE_BYTES:])[-_EDGE_BYTES:]
            if self._start.startswith(_DONE):  # a reader of lines does not wait for the event's blank one
                self.has_come = True

    def _end_event(self) -> None:
        if _FAILED.match(self._start):
            self._has_failed = True
        elif self._is_one_answer and _FIRST.match(self._start):
            self._is_promised = True
        elif self._is_one_answer and (_LAST.search(self._start) or _LAST.search(self._end)):
            self.has_come = True
        self._start = self._end = b""
