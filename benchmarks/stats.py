"""The arithmetic."""

import math
from collections.abc import Sequence
from statistics import median


def percentile(values: Sequence[float], rank: int) -> float:
    """By nearest rank, so always a value that was measured."""
    return sorted(values)[max(0, math.ceil(len(values) * rank / 100) - 1)]


def paired_ratio(ours: Sequence[float], theirs: Sequence[float]) -> float:
    """The median of each round's ratio, which cancels drift that the two slices of a round share."""
    return median(our / their for our, their in zip(ours, theirs, strict=True))


def growth(samples: Sequence[float]) -> float:
    """From the second fifth of a series to its last, by their medians. The first fifth is the warm-up."""
    fifth = max(1, len(samples) // 5)
    return median(samples[-fifth:]) - median(samples[fifth : 2 * fifth] or samples)
