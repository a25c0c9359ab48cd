"""How far a stream is known to have got, by which a cluster's stale answers are told from data loss.

A leader that was just elected may not have applied all that was committed, one that was cut off does not know that it
was replaced, and a member that restarts may not have its streams yet. All of that passes, and a loss does not.
"""

import time

from sidecar.core import timing

ABSENT = -1  # in place of the last sequence of a stream that does not exist


class Reach:
    def __init__(self) -> None:
        self.known = ABSENT
        self._lost_through = ABSENT
        self._short: tuple[str, float] | None = None  # whose answers have been short, and since when

    def expect(self, sequence: int = 0) -> None:
        """The stream exists, and has had this sequence."""
        if sequence > self.known and sequence > self._lost_through:
            self.known = sequence

    def believes(self, last: int, expected: int, leader: str) -> bool:
        """Whether to take `last` for the stream's end. `expected` is what was known before the leader was asked."""
        if last >= min(expected, self.known):
            self.known, self._short = max(self.known, last), None
            return True
        if self._short is None or self._short[0] != leader:
            self._short = (leader, time.monotonic())
        if time.monotonic() - self._short[1] < timing.STREAM_DOUBT_SECONDS:
            return False
        self._lost_through = max(self._lost_through, self.known)
        self.known, self._short = last, None
        return True

    def interrupt(self) -> None:
        """The cluster is unsettled, so the short answers until now show nothing."""
        self._short = None

    def forget(self) -> None:
        """The stream has been removed on purpose."""
        self.known, self._lost_through, self._short = ABSENT, ABSENT, None

    def mend(self) -> None:
        """The loss has been dealt with, and its sequences may be used again."""
        self._lost_through = ABSENT
