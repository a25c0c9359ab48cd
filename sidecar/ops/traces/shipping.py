"""Takes spans to the collector in batches, on a thread, so that the event loop never waits for it."""

import asyncio
import logging
import math
import threading
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Protocol

from sidecar.core.tracing.models import Span
from sidecar.ops.traces.config import Batching

log = logging.getLogger(__name__)

_FLUSH_SECONDS = 2.0
_QUIET_SECONDS = 300
_TOO_SLOW = "the collector does not keep up"


class Destination(Protocol):
    def send(self, spans: list[Span]) -> str | None:
        """Blocks. Returns why they were not taken, if so."""

    def close(self) -> None: ...


class Shipper:
    def __init__(self, destination: Destination, batching: Batching) -> None:
        self._destination = destination
        self._batching = batching
        self._waiting: deque[Span] = deque()
        self._under_way = 0
        self._changed = threading.Condition()  # never held during a send
        self._is_stopping = False
        self._dropped = 0
        self._warned_at = -math.inf

    def add(self, span: Span) -> None:
        with self._changed:
            if len(self._waiting) >= self._batching.queue_size:
                self._drop(1, _TOO_SLOW)
                return
            self._waiting.append(span)
            if len(self._waiting) in (1, self._batching.batch_size):
                self._changed.notify()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        # A daemon thread, since the process must be able to end in the middle of a send.
        thread = threading.Thread(target=self._ship, name="traces", daemon=True)
        thread.start()
        try:
            yield
        finally:
            with self._changed:
                self._is_stopping = True
                self._changed.notify()
            await asyncio.to_thread(thread.join, _FLUSH_SECONDS)
            with self._changed:
                if left := len(self._waiting) + self._under_way:
                    self._drop(left, _TOO_SLOW)
                self._waiting.clear()
            self._destination.close()

    def _ship(self) -> None:
        while batch := self._next_batch():
            problem = self._destination.send(batch)
            with self._changed:
                self._under_way = 0
                if problem:
                    self._drop(len(batch), problem)

    def _next_batch(self) -> list[Span]:
        """Empty only at the end."""
        waiting, size = self._waiting, self._batching.batch_size
        with self._changed:
            self._changed.wait_for(lambda: waiting or self._is_stopping)
            self._changed.wait_for(lambda: len(waiting) >= size or self._is_stopping, self._batching.delay)
            self._under_way = min(size, len(waiting))
            return [waiting.popleft() for _ in range(self._under_way)]

    def _drop(self, count: int, reason: str) -> None:
        self._dropped += count
        if time.monotonic() - self._warned_at >= _QUIET_SECONDS:
            self._warned_at = time.monotonic()
            log.warning("dropping spans", extra={"reason": reason, "dropped_so_far": self._dropped})
