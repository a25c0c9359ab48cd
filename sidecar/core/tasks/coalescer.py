"""Lets the callers of one turn of the event loop share one piece of work, which costs less than one each."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

from sidecar.core.tasks.background import Background

Item = TypeVar("Item")
Answer = TypeVar("Answer")

_ITEMS_AT_ONCE = 64


class Coalescer(Generic[Item, Answer]):
    def __init__(self, background: Background, work: Callable[[list[Item]], Awaitable[list[Answer]]]) -> None:
        """`work` gives one answer for each item. It goes on if callers leave, and if it fails, it fails them all."""
        self._background = background
        self._work = work
        self._items: list[Item] = []
        self._callers: list[tuple[asyncio.Future[list[Answer]], int, int]] = []

    def add(self, items: list[Item]) -> "asyncio.Future[list[Answer]]":
        if not self._callers or len(self._items) >= _ITEMS_AT_ONCE:
            self._items, self._callers = [], []
            self._background.errand(self._run(self._items, self._callers))
        answers = asyncio.get_running_loop().create_future()
        self._callers.append((answers, len(self._items), len(self._items) + len(items)))
        self._items += items
        return answers

    async def _run(self, items: list[Item], callers: list[tuple["asyncio.Future[list[Answer]]", int, int]]) -> None:
        if callers is self._callers:
            self._items, self._callers = [], []
        try:
            answers = await self._work(items)
            for caller, start, end in callers:
                if not caller.done():
                    caller.set_result(answers[start:end])
        except Exception as error:
            for caller, _, _ in callers:
                if not caller.done():
                    caller.set_exception(error)
        finally:
            for caller, _, _ in callers:
                caller.cancel()  # only if the work itself was cancelled
