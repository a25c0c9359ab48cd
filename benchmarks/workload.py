"""The events, the shape of the load, and the clock that all processes share."""

import time
from dataclasses import dataclass
from typing import Any

EVENT_BYTES, STEP_BYTES = 1024, 256
BATCH = 100

_TEXT = "x" * (EVENT_BYTES - len('{"n":1000000000,"text":""}'))
_STEP_TEXT = _TEXT[: STEP_BYTES - EVENT_BYTES]
# Ten digits, so that every event is the same size.
FIRST_NUMBER = 10**9


@dataclass(frozen=True)
class Load:
    callers: int = 1
    batch: int = 1
    steps: int = 0  # durable ones, in the handler


def payload(number: int) -> dict[str, Any]:
    return {"n": number, "text": _TEXT}


async def take_step(number: int) -> dict[str, Any]:
    """A step's work. Each is given the number in the last one's result, so a wrong result shows in the ledger."""
    return {"n": number, "text": _STEP_TEXT}


def now() -> int:
    return time.clock_gettime_ns(time.CLOCK_MONOTONIC)
