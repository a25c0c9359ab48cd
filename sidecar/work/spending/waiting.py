"""This sidecar's calls that wait for other calls' reservations to end."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field


@dataclass(eq=False)
class Waiter:
    estimate: int
    cap: str | None = None  # the one that it waits at; None while it is asking Redis
    missed: set[str | None] = field(default_factory=set)  # the caps that had news meanwhile
    woken: asyncio.Event = field(default_factory=asyncio.Event)

    def ask(self) -> None:
        self.cap = None
        self.missed.clear()
        self.woken.clear()

    def wait_at(self, cap: str) -> None:
        self.cap = cap
        if self.missed & {cap, None}:
            self.woken.set()


class CapWaiters:
    def __init__(self) -> None:
        self._waiters: dict[Waiter, None] = {}  # a set in order of arrival

    @contextmanager
    def joined(self, estimate: int) -> Iterator[Waiter]:
        waiter = Waiter(estimate)
        self._waiters[waiter] = None
        try:
            yield waiter
        finally:
            del self._waiters[waiter]
            if waiter.woken.is_set():
                self.wake_first(waiter.cap)

    def on_room(self, news: tuple[str, int, int]) -> None:
        """Wake only those that now fit, or never will, so that a long queue does not ask again after every call."""
        cap, unspent, free = news
        for waiter in self._waiters:
            if waiter.cap is None:
                waiter.missed.add(cap)
            elif waiter.cap == cap and waiter.estimate > unspent:
                waiter.woken.set()
            elif waiter.cap == cap and waiter.estimate <= free:
                free -= waiter.estimate
                waiter.woken.set()

    def wake_first(self, cap: str | None) -> None:
        """For a waiter that was woken for room under `cap`, and does not use it."""
        if first := next((it for it in self._waiters if cap and it.cap == cap and not it.woken.is_set()), None):
            first.woken.set()

    def wake_all(self, _news: object = None) -> None:
        for waiter in self._waiters:
            waiter.missed.add(None)
            waiter.woken.set()
