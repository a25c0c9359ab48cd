"""What makes a run's event ids the same when it is submitted again after a loss, and new when its id is reused.

They come from its id, its body and the period of its first submission. A period is as long as runs are kept, so a run
that has expired is always from an earlier one.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple


class Period(NamedTuple):
    length_ms: int
    number: int

    @classmethod
    def at(cls, now: float, keep_ms: int) -> "Period":
        return cls(keep_ms, int(now * 1000) // max(keep_ms, 1))


class LostRuns(ABC):
    """What outlives Redis and so knows the runs that it has lost."""

    @abstractmethod
    async def period_of(self, run_id: str) -> Period | None:
        """That of the last run of this id, which Redis does not have, unless that is because it has expired."""
