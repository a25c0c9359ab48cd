"""What waits to be written to a socket. All that one turn of the loop adds goes out as one frame."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable
from typing import NamedTuple

from aiohttp import WSMsgType, web

from sidecar.api.socket.frames import frame_of
from sidecar.core import timing

# Replies are joined up to this, which is under the usual clients' limits.
_FRAME_BYTES = 256 * 1024


class _Item(NamedTuple):
    text: bytes
    on_unsent: Callable[[], None] | None


class Sender:
    def __init__(self, socket: web.WebSocketResponse, transport: asyncio.Transport) -> None:
        # By its call's id; or by a key of its own, for what answers no open call.
        self.waiting: OrderedDict[object, _Item] = OrderedDict()
        self.size = 0
        self._socket = socket
        self._transport = transport
        self._writing: list[_Item] = []
        self._writing_since = 0.0
        self._loop = asyncio.get_running_loop()
        self._idle: asyncio.Future[None] | None = None
        self._watch: asyncio.TimerHandle | None = None

    @property
    def is_done(self) -> bool:
        return not (self.waiting or self._writing)

    def add(self, key: object, text: bytes, on_unsent: Callable[[], None] | None = None) -> None:
        self.waiting[key] = _Item(text, on_unsent)
        self.size += len(text)
        if self._idle and not self._idle.done():
            self._idle.set_result(None)

    def withdraw(self, key: object) -> None:
        if item := self.waiting.pop(key, None):
            self.size -= len(item.text)
            if item.on_unsent:
                item.on_unsent()

    async def run(self) -> None:
        waiting = self.waiting
        while True:
            if not waiting:
                self._idle = self._loop.create_future()
                await self._idle
                continue
            size = 0
            while waiting and (not size or size + len(next(iter(waiting.values())).text) <= _FRAME_BYTES):
                self._writing.append(item := waiting.popitem(last=False)[1])
                size += len(item.text)
            self._writing_since = self._loop.time()
            self._watch = self._watch or self._loop.call_later(timing.SOCKET_WRITE_SECONDS, self._check_progress)
            try:
                await self._socket.send_frame(frame_of([it.text for it in self._writing]), WSMsgType.TEXT)
            except ConnectionError:
                return
            if self._transport.is_closing():  # which also ends the wait for a slow reader
                return
            self._writing = []
            self.size -= size

    def _check_progress(self) -> None:
        """One timer for many writes, since a timeout around each would cost as much as the write."""
        self._watch = None
        if self._writing:
            left = self._writing_since + timing.SOCKET_WRITE_SECONDS - self._loop.time()
            if left > 0:
                self._watch = self._loop.call_later(left, self._check_progress)
            else:
                self._transport.abort()

    def give_up(self) -> None:
        """Once `run` is cancelled."""
        if self._watch:
            self._watch.cancel()
        if self._writing:
            self._transport.abort()  # a close would still send the rest
        for item in (*self._writing, *self.waiting.values()):
            if item.on_unsent:
                item.on_unsent()
        self._writing = []
        self.waiting.clear()
