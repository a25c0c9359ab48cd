"""Durations: seconds, or text such as 500ms, 30s, 1h30m and 7d."""

import re

from sidecar.core.formats.names import shown

_UNITS = {"d": 86400.0, "h": 3600.0, "m": 60.0, "s": 1.0, "ms": 0.001}
_NUMBER = r"(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)"
_SECONDS = re.compile(rf"{_NUMBER}(?:e[+-]?[0-9]+)?")
_PART = re.compile(rf"({_NUMBER}) *(ms|[dhms]) *")
GRAMMAR = rf"{_SECONDS.pattern}|(?:{_PART.pattern})+"
LONGEST_TEXT = 64
# Keeps every deadline well inside what Redis and JetStream can count.
LONGEST = 36500 * 86400
# From 2020 to 2038. That leaves out the usual ways to say "for ever": 10^9, 2^31 - 1 and 100 years.
_PRESENT = (1.6e9, 2**31 - 1)


def parse_duration(value: object) -> float:
    if (moment := as_unix_time(value)) and _PRESENT[0] <= moment < _PRESENT[1]:
        raise ValueError(f"{shown(value)} looks like a Unix time, and this takes a duration such as 30s, 1h30m or 7d")
    seconds = _seconds(value)
    if seconds is None or not 0 <= seconds <= LONGEST:
        raise ValueError(
            f"{shown(value)} is not a duration; give seconds, or text such as 500ms, 30s, 1h30m or 7d, "
            "from 0 to 100 years"
        )
    return float(seconds)


def as_unix_time(value: object) -> float | None:
    """Seconds since 1970, if this is a number without units that has the ten digits of those, or the 13 of ms."""
    number = None if isinstance(value, str) and not _SECONDS.fullmatch(value.strip().lower()) else _seconds(value)
    return next((number / unit for unit in (1, 1000) if number and 1e9 * unit <= number < 1e10 * unit), None)


def _seconds(value: object) -> float | None:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return value
    if not isinstance(value, str):
        return None
    text = value.strip().lower()
    if not 0 < len(text) <= LONGEST_TEXT:
        return None
    if _SECONDS.fullmatch(text):
        return float(text)
    if _PART.sub("", text):
        return None
    return round(sum(float(number) * _UNITS[unit] for number, unit in _PART.findall(text)), 9)


def plain_seconds(seconds: float) -> int | float:
    """Whole seconds without the '.0', for replies."""
    return int(seconds) if seconds == int(seconds) else float(seconds)


def describe_duration(seconds: float) -> str:
    unit = next((unit for unit, size in _UNITS.items() if seconds >= size and seconds % size == 0), "s")
    return f"{seconds / _UNITS[unit]:.9f}".rstrip("0").removesuffix(".") + unit


def milliseconds(seconds: float) -> int:
    return round(seconds * 1000)
