"""Readers who wait at the end of something that grows.

One task looks at what is new, and wakes only those who want it. So an item costs nothing for the others.
"""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Collection, Hashable, Iterable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from sidecar.core.tasks.background import Background, happens_within

T = TypeVar("T")


@dataclass(eq=False, slots=True)
class _Follower(Generic[T]):
    wants: Callable[[T], bool]
    after: int
    woken: asyncio.Event = field(default_factory=asyncio.Event)

    def wake(self, passed: int) -> None:
        if not self.woken.is_set():
            self.after = max(self.after, passed)
            self.woken.set()


class Followers(Generic[T]):
    def __init__(
        self,
        background: Background,
        look: Callable[[int], Awaitable[list[tuple[int, T | None]]]],
        keys_of: Callable[[T], Iterable[Hashable]],
        remembered: int,
    ) -> None:
        """`look` waits for what follows a position, and returns it as (position, item). None is for nobody."""
        self._background = background
        self._look = look
        self._keys_of = keys_of
        self._by_key: dict[Hashable, set[_Follower[T]]] = {}
        self._position = 0
        # (position before, position, item) up to `_position`, for a follower who arrives just behind the task.
        self._latest: deque[tuple[int, int, T | None]] = deque(maxlen=remembered)
        self._looking: asyncio.Task[None] | None = None

    def __bool__(self) -> bool:
        return bool(self._by_key)

    async def wait(self, keys: Collection[Hashable], wants: Callable[[T], bool], after: int, timeout: float) -> int:
        """Wait for an item beyond `after` that has one of the keys and is wanted. It may return early.

        Returns the position up to which there is no such item.
        """
        if self._looking is None or after < (self._latest[0][0] if self._latest else self._position):
            self._stop()
            self._position = after
            self._looking = self._background.errand(self._run())
        elif (passed := self._missed(wants, after)) is not None:
            return passed
        follower = _Follower(wants, after)
        for key in keys:
            self._by_key.setdefault(key, set()).add(follower)
        try:
            await happens_within(follower.woken, timeout)
            follower.wake(self._position)
            return follower.after
        finally:
            for key in set(keys):
                self._by_key[key].remove(follower)
                if not self._by_key[key]:
                    del self._by_key[key]
            if not self._by_key:
                self._stop()

    def wake_all(self) -> None:
        """Have each follower read for itself, and forget what was seen: the source may be away, or replaced."""
        self._stop()
        for followers in self._by_key.values():
            for follower in followers:
                follower.wake(self._position)

    def _missed(self, wants: Callable[[T], bool], after: int) -> int | None:
        passed = None
        for before, position, item in reversed(self._latest):
            if position <= after:
                break
            if item is not None and wants(item):
                passed = max(before, after)
        return passed

    def _stop(self) -> None:
        if self._looking:
            self._looking.cancel()
        self._looking = None
        self._latest.clear()

    async def _run(self) -> None:
        task = asyncio.current_task()
        try:
            while True:
                news = await self._look(self._position)
                if self._looking is not task:  # the NATS client can swallow a cancellation
                    return
                for position, item in news:
                    self._offer(position, item)
        finally:
            if self._looking is task:
                self._looking = None
                self.wake_all()

    def _offer(self, position: int, item: T | None) -> None:
        if item is not None:
            for key in self._keys_of(item):
                for follower in self._by_key.get(key, ()):
                    if position > follower.after and not follower.woken.is_set() and follower.wants(item):
                        follower.wake(self._position)
        self._latest.append((self._position, position, item))
        self._position = position
