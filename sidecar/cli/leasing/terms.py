"""What is asked of the sidecar, and the timetable that follows from it."""

import time
from typing import NamedTuple, Self

from sidecar.core.formats.durations import LONGEST

SHORTEST_SECONDS = 1

# Monotonic, and unlike CLOCK_MONOTONIC on Linux it goes on while the machine is suspended, as the lease does.
_CLOCK = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)
_CLOCK_DRIFT = 0.001


def now() -> float:
    """The same in every process of this machine."""
    return time.clock_gettime(_CLOCK)


class Terms(NamedTuple):
    ttl: float
    permits: int
    max_hold: float

    @classmethod
    def of(cls, ttl: float, permits: int, max_hold: float | None) -> Self:
        max_hold = max_hold or LONGEST
        # Only a renewal that max_hold does not cut short tells how much of max_hold is left, so the first must fit.
        return cls(round(min(ttl, max_hold / 2), 3), permits, max_hold)

    @property
    def renew_every(self) -> float:
        return min(self.ttl / 6, 5.0)

    @property
    def grace(self) -> float:
        """From SIGTERM to SIGKILL."""
        return min(self.ttl / 5, 5.0)

    @property
    def notice(self) -> float:
        """From SIGTERM to the end of the lease."""
        return self.grace + min(self.ttl / 10, 1.0) + self.ttl * _CLOCK_DRIFT
