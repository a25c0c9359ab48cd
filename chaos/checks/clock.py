"""Redis's clock, as the faults set it. Deadlines are on that, and the history's times are on this machine's."""

import math
from itertools import pairwise

from chaos.clocks import STEP_SECONDS
from chaos.history import History

CLOCK_STEP = 0.001  # it is read in whole milliseconds


class RedisClock:
    def __init__(self, history: History) -> None:
        steps = [(note.began, note.args["offset"]) for note in history.of("clock") if note.args["of"] == "redis"]
        # Each offset, with the time in which it may have been in force. One overlaps the next.
        self._spans = [
            (since, until + STEP_SECONDS, offset)
            for (since, offset), (until, _) in pairwise([(-math.inf, 0), *steps, (math.inf, 0)])
        ]

    def earliest(self, reading: float, since: float = -math.inf) -> float:
        """When, from `since` on, it can first have shown this or more."""
        moments = [(max(start, since, reading - offset), end) for start, end, offset in self._spans]
        return min(moment for moment, end in moments if moment <= end)

    def earliest_end(self, began: float, seconds: float) -> float:
        """Of a span on this clock that was not begun before `began`."""
        end = began + seconds - CLOCK_STEP
        return min([end, *(max(began, since) for since, until, _ in self.leaps() if until >= began)])

    def leaps(self) -> list[tuple[float, float, float]]:
        """Its steps forward: between which times, and by how many seconds."""
        return [(new[0], old[1], new[2] - old[2]) for old, new in pairwise(self._spans) if new[2] > old[2]]
