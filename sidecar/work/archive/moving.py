"""Moves ended runs out of Redis: it copies each, and then has Redis let go of it if it is unchanged."""

import asyncio
import logging
from contextlib import suppress

import msgspec
from msgspec import Raw

from sidecar.core.errors import OUTAGES, UpgradePending
from sidecar.core.kernel import Kernel
from sidecar.core.tasks.ticker import Tick
from sidecar.work.archive import store
from sidecar.work.archive.copies import INLINE_BYTES, Head, Owner, RunCopies, compress

log = logging.getLogger(__name__)

NAME = "archive"
FORMAT = 2

_QUESTION = "has_ended_runs"
_PAUSE_MS = 15_000
_TODO_BYTES = 32 * 1024


class Mover:
    def __init__(self, kernel: Kernel, copies: RunCopies) -> None:
        self._kernel = kernel
        self._scripts = kernel.scripts
        self._copies = copies
        self._obstacle: str | None = None
        self._is_moving = False
        kernel.ticker.questions[_QUESTION] = self._may_begin
        kernel.ticker.on_tick(self._begin)

    def _may_begin(self) -> bool:
        level = self._kernel.gate.level
        return level.format >= FORMAT and NAME not in level.features

    async def _begin(self, tick: Tick) -> None:
        if not (tick.report.answers.get(_QUESTION) and self._may_begin()):
            return
        try:
            with suppress(UpgradePending):
                # Its use shuts out sidecars that lack it, so that comes after all that may be refused.
                await self._kernel.formats.check(NAME)
                await self._kernel.streams.open_archive()
                await self._kernel.formats.require(NAME)
                await self.move()
        except OUTAGES as obstacle:
            self._warn(obstacle.detail)

    def _warn(self, reason: str) -> None:
        if reason != self._obstacle:
            log.warning("ended runs stay in Redis", extra={"reason": reason})
        self._obstacle = reason

    async def move(self) -> None:
        if self._is_moving:
            return
        self._is_moving = True
        try:
            await self._kernel.gate.require_open()
            while (taken := await self._scripts.call(store.TAKE, {})) is not None:
                try:
                    await self._move(taken)
                except OUTAGES as obstacle:
                    self._warn(obstacle.detail)
                    await self._scripts.call(store.TAKE, {"pause_ms": _PAUSE_MS})
                    return
        finally:
            self._is_moving = False

    async def _move(self, taken: list[store.Taken]) -> None:
        small, large = [], []
        for run in taken:
            page = await compress(run.page)
            if run.todo or len(page) > INLINE_BYTES:
                large.append((run, page))
            else:
                small.append((run, _head(run, [page])))
        if small:
            sequences = await self._copies.append([(_owner(run), head) for run, head in small])
            placed = zip(small, sequences, strict=True)
            await asyncio.gather(*(self._report(run, [sequence], run.version) for (run, _), sequence in placed))
            self._obstacle = None
        for run, page in large:
            await self._move_large(run, page)

    async def _move_large(self, run: store.Taken, page: bytes) -> None:
        pages: list[bytes | list[int]] = []
        sequences: list[int] = []
        todo, room, version = run.todo, INLINE_BYTES, None
        try:
            while True:
                if len(page) <= room:
                    pages.append(page)
                    room -= len(page)
                else:
                    pages.append(chunks := await self._copies.append_page(_owner(run), page))
                    sequences += chunks
                if not todo:
                    break
                read = await self._scripts.call(store.READ, {"id": run.id, "version": run.version, "todo": _some(todo)})
                if read is None:
                    return
                page = await compress(read.page)
                todo += read.todo
            sequences += await self._copies.append([(_owner(run), _head(run, pages))])
            version = run.version
        finally:
            await self._report(run, sequences, version)

    async def _report(self, run: store.Taken, sequences: list[int], version: str | None) -> None:
        messages = {"first": min(sequences), "last": sequences[-1]} if sequences else {}
        await self._scripts.call(store.ARCHIVE, {"id": run.id, "version": version, "token": run.token} | messages)


def _owner(run: store.Taken) -> Owner:
    return Owner(run.created, run.token)


def _head(run: store.Taken, pages: list[bytes | list[int]]) -> bytes:
    return msgspec.msgpack.encode(Head(run.record, pages))


def _some(todo: list[Raw]) -> list[Raw]:
    """Take a script's worth from the end."""
    some, size = [], 0
    while todo and size < _TODO_BYTES:
        some.append(todo.pop())
        size += len(some[-1])
    return some[::-1]
