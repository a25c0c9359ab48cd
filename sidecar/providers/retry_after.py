"""How long a provider asks to be left alone."""

import math
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime


def retry_after(headers: Mapping[str, str], now: float) -> float | None:
    """Seconds, from `retry-after-ms` or from `Retry-After` as a number or a date."""
    for name, unit in (("retry-after-ms", 0.001), ("Retry-After", 1)):
        with suppress(ValueError):
            if math.isfinite(amount := float(headers.get(name, ""))):
                return max(0, amount * unit)
    for parse in (parsedate_to_datetime, datetime.fromisoformat):
        with suppress(ValueError, OverflowError):
            moment = parse(headers.get("Retry-After", "").strip())
            return max(0, moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() - now)
    return None
