"""The owner of every task that outlives a request."""

import asyncio
import logging
import random
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

from sidecar.core.errors import OUTAGES, drop_frames

log = logging.getLogger(__name__)

T = TypeVar("T")


class Background:
    def __init__(self) -> None:
        self._group: asyncio.TaskGroup | None = None
        self._loops: set[asyncio.Task[Any]] = set()
        self._errands: set[asyncio.Task[Any]] = set()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with asyncio.TaskGroup() as self._group:
            try:
                yield
            finally:
                self._group = None
                # More than once, because the NATS client can swallow a cancellation that comes as it connects.
                while tasks := self._loops | self._errands:
                    for task in tasks:
                        task.cancel()
                    await asyncio.wait(tasks, timeout=1)

    def loop(self, work: Coroutine[Any, Any, object]) -> asyncio.Task[Any]:
        """Run until cancelled. If it fails, the process ends rather than limp on without it."""
        return self._start(work, self._loops)

    def errand(self, work: Coroutine[Any, Any, object]) -> asyncio.Task[Any]:
        """Run once. Timers and ticks repeat whatever matters, so a failure is only logged."""
        task = self._start(_logged(work), self._errands)
        task.add_done_callback(lambda _: work.close())
        return task

    async def finish_errands(self, timeout: float) -> None:
        if self._errands:
            await asyncio.wait(self._errands, timeout=timeout)

    def _start(self, work: Coroutine[Any, Any, object], owner: set[asyncio.Task[Any]]) -> asyncio.Task[Any]:
        if self._group is None:
            # Clean-up code may still ask for work while the process stops.
            task = asyncio.create_task(work)
            task.cancel()
            return task
        task = self._group.create_task(work)
        owner.add(task)
        task.add_done_callback(owner.discard)
        return task


async def _logged(work: Coroutine[Any, Any, object]) -> None:
    name = getattr(work, "__qualname__", "")
    try:
        await work
    except OUTAGES as outage:
        drop_frames(outage)
        log.debug("background work postponed", extra={"work": name, "reason": outage.detail})
    except asyncio.CancelledError as cancel:
        drop_frames(cancel)  # the task keeps it
        raise
    except Exception:
        log.exception("background work failed", extra={"work": name})


def pauses(first: float = 0.05, longest: float = 1.0) -> Iterator[float]:
    """Doubling pauses with jitter, so that a fleet does not retry in step."""
    pause = first
    while True:
        yield pause * random.uniform(0.5, 1)
        pause = min(pause * 2, longest)


async def outlast_outages(attempt: Callable[[], Awaitable[T]]) -> T:
    waits = pauses()
    while True:
        try:
            return await attempt()
        except OUTAGES as outage:
            drop_frames(outage)
            await asyncio.sleep(next(waits))


async def happens_within(event: asyncio.Event, seconds: float) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()


async def collect(futures: "list[asyncio.Future[T]]") -> list[T]:
    """Await futures that are already under way, in order. Cheaper than `gather`, and none is left unobserved."""
    try:
        return [await future for future in futures]
    except BaseException:
        for future in futures:
            if not future.cancel() and not future.cancelled():
                future.exception()
        raise
