"""The namespace's time. This machine's own clock may be wrong, and then only this sidecar would act on it."""

import time
from contextlib import suppress

from sidecar.core.errors import OUTAGES
from sidecar.core.log.copies import Copies
from sidecar.core.redis.scripts import Scripts

_FRESH_SECONDS = 3600
_RETRY_SECONDS = 1


class Clock:
    def __init__(self, scripts: Scripts, copies: Copies) -> None:
        self._scripts = scripts
        self._copies = copies
        self._nats_offset: float | None = None
        self._ask_at = 0.0

    def now(self) -> float:
        """Unix time on Redis's clock. Until Redis has answered, on NATS's if `read` has got it."""
        if self._nats_offset is None or self._scripts.has_clock:
            return self._scripts.now()
        return time.monotonic() + self._nats_offset

    async def read(self) -> float:
        """`now`, for what works with NATS alone. It is this machine's time only if neither backend has told its own."""
        if not self._scripts.has_clock and time.monotonic() >= self._ask_at:
            try:
                # NATS 2.9 shows its clock only on a message that it has stored.
                with suppress(*OUTAGES):
                    if stored_at := await self._copies.write_note("clock", b""):
                        self._nats_offset = stored_at - time.monotonic()
            finally:
                self._ask_at = time.monotonic() + (_RETRY_SECONDS if self._nats_offset is None else _FRESH_SECONDS)
        return self.now()
