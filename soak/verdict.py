"""Whether a series of samples has levelled off."""

from dataclasses import dataclass

Series = list[tuple[float, int]]  # the minute, and the size

# The dedup window and receipts last 15 minutes, and the log is purged up to two later.
SETTLED_MINUTE = 20
# The audit trail is kept for an hour at least, on NATS's clock. Its index goes with it, and so do a few keys.
SETTLED_LATER = {"stream audit": 62, "stream index": 62, "redis hourly": 63}
LEAST_MINUTES = 20  # so that each half has a peak of the journal, which grows from one snapshot to the next
# Over the shortest span, steady growth from nothing raises the peak by 13% at least.
TOLERANCE = 0.05
NOISE = {"redis keys": 20, "redis hourly": 1024, "stream index": 1024}
NOISE_BYTES = 16 * 1024


@dataclass(frozen=True)
class Verdict:
    """The peaks of the two halves of the time since it should have settled."""

    earlier: int
    later: int
    is_level: bool


def minutes_needed(name: str) -> int:
    return SETTLED_LATER.get(name, SETTLED_MINUTE) + LEAST_MINUTES


def judge(name: str, series: Series) -> Verdict | None:
    """None if the series is too short to tell."""
    start, end = minutes_needed(name) - LEAST_MINUTES, series[-1][0]
    if end < minutes_needed(name):
        return None
    middle = (start + end) / 2
    earlier = max((size for minute, size in series if start <= minute < middle), default=0)
    later = max(size for minute, size in series if minute >= middle)
    return Verdict(earlier, later, later <= earlier * (1 + TOLERANCE) + NOISE.get(name, NOISE_BYTES))
