"""The events, the shape of the load, and the clock that all processes share."""

import time
from dataclasses import dataclass
from typing import Any

EVENT_BYTES = 1024
BATCH = 100

_TEXT = "x" * (EVENT_BYTES - len('{"n":1000000000,"text":""}'))
# Ten digits, so that every event is the same size.
FIRST_NUMBER = 10**9


@dataclass(frozen=True)
class Load:
    callers: int = 1
    batch: int = 1


def payload(number: int) -> dict[str, Any]:
    return {"n": number, "text": _TEXT}


def now() -> int:
    return time.clock_gettime_ns(time.CLOCK_MONOTONIC)
