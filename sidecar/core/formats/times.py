"""RFC 3339 times."""

import re
from datetime import UTC, datetime
from functools import lru_cache

from sidecar.core.formats.durations import as_unix_time, milliseconds, parse_duration
from sidecar.core.formats.names import shown

_RFC_3339 = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d{1,12})?(Z|[+-]\d\d:\d\d)", re.ASCII)


def parse_time(text: str) -> float:
    """Seconds since 1970."""
    cleaned = text.strip().upper()
    try:
        if _RFC_3339.fullmatch(cleaned):
            return datetime.fromisoformat(cleaned).astimezone(UTC).timestamp()
    except (ValueError, OverflowError):
        pass
    raise ValueError(f"{shown(text)} is not an RFC 3339 time such as 2030-01-31T09:30:00Z")


def parse_moment(value: object) -> str | float:
    """An RFC 3339 time as it was written or for a Unix time, or else a duration in seconds."""
    if moment := as_unix_time(value):
        return format_time(milliseconds(moment))
    try:
        if isinstance(value, str) and ":" in value:
            parse_time(value)
            return value.strip()
        return parse_duration(value)
    except ValueError:
        raise ValueError(
            f"{shown(value)} is not a duration such as 10m or a time such as 2030-01-31T09:30:00Z or 1896082200"
        ) from None


def format_time(epoch_ms: int) -> str:
    return f"{_whole_seconds(epoch_ms // 1000)}.{epoch_ms % 1000:03d}Z"


@lru_cache(maxsize=16)
def _whole_seconds(epoch: int) -> str:
    return datetime.fromtimestamp(epoch, UTC).isoformat().removesuffix("+00:00")
