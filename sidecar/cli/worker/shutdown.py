"""How far a worker has got with stopping. Signal handlers call this, so it takes no locks."""

import time
from collections.abc import Callable

# How long a stopping worker waits for its sidecar to come back and take an outcome.
_PATIENCE_SECONDS = 25.0


class Shutdown:
    def __init__(self) -> None:
        self.is_forced = False
        self.error: BaseException | None = None
        self._began_at: float | None = None
        self._signals = 0
        self._end_poll: Callable[[], None] = lambda: None

    @property
    def has_begun(self) -> bool:
        return self._began_at is not None

    def on_signal(self, *_: object) -> None:
        self._signals += 1
        self.is_forced = self._signals > 1
        self.begin()

    def begin(self, error: BaseException | None = None) -> None:
        self.error = self.error or error
        self._began_at = self._began_at or time.monotonic()
        self._end_poll()

    def interrupts(self, end_poll: Callable[[], None]) -> None:
        """Say how to end the long poll that is open now."""
        self._end_poll = end_poll
        if self.has_begun:
            self._end_poll()

    def is_out_of_patience(self, waiting_since: float) -> bool:
        if self._began_at is None:
            return False
        return self.is_forced or time.monotonic() - max(self._began_at, waiting_since) > _PATIENCE_SECONDS
