"""The end of a run's output, shared by those who read it at this sidecar."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import NamedTuple

from nats.aio.msg import Msg

from sidecar.core.kernel import Kernel
from sidecar.core.nats.link import Listener
from sidecar.work.output import store
from sidecar.work.output.store import OutputStream, Record

# Readers who keep up are at most this many messages apart. Any other asks NATS.
_SHARED_MESSAGES = 4


class Found(NamedTuple):
    sequence: int
    record: Record


class Tail:
    def __init__(self, kernel: Kernel, stream: OutputStream, path: str) -> None:
        self.readers = 0
        self.news = 0  # counts what may have changed
        self.doubts = 0  # counts the reasons to ask Redis about the run again
        self.stream_last = 0  # the stream's last sequence at the latest doubt, if that is known
        self.listener = Listener(stream.announcements(path), self._on_announcement)
        self.is_listening = False
        self._stream = stream
        self._path = path
        self._changed = asyncio.Event()
        self._fetches: dict[int, asyncio.Future[Found | None]] = {}  # by the sequence that they follow
        self._background = kernel.background
        self._end: int | None = None  # the path has nothing beyond this sequence
        self._empty = (0, 0)  # nor after the first of these and up to the second

    async def _on_announcement(self, message: Msg) -> None:
        sequence = int((message.headers or {}).get("Nats-Sequence", 0))
        if self._end and sequence < self._end:  # NATS may have lost the stream, and be counting from 1 again
            self.doubt()
        else:
            self._end = self._end and sequence
            self.wake()

    def wake(self) -> None:
        self.news += 1
        self._changed.set()
        self._changed = asyncio.Event()

    def doubt(self, stream_last: int = 0) -> None:
        """An announcement may have been lost, and so may messages beyond `stream_last`."""
        self._end, self.stream_last, self._fetches = None, stream_last, {}
        if stream_last < self._empty[1]:
            self._empty = (0, 0)
        self.doubts += 1
        self.wake()

    async def changed(self, news: int) -> None:
        if news == self.news:
            await self._changed.wait()

    async def next(self, after: int) -> Found | None:
        """None only if there was nothing more at some moment since the call."""
        while self._end is None or after < self._end:
            fetch = self._fetches.get(after)
            if is_own := fetch is None:
                fetch = self._fetches[after] = asyncio.get_running_loop().create_future()
                self._background.errand(self._fetch(after, fetch))
                if len(self._fetches) > _SHARED_MESSAGES:
                    del self._fetches[next(iter(self._fetches))]
            assert fetch
            if (found := await asyncio.shield(fetch)) or is_own:
                return found
        return None

    async def _fetch(self, after: int, fetch: "asyncio.Future[Found | None]") -> None:
        news, reached, found = self.news, self.stream_last, None
        start = max(after, self._empty[1]) if after >= self._empty[0] else after
        try:
            if message := await self._stream.find_under(start + 1, self._path):
                found = Found(message.sequence, store.decode(message.body))
            elif news == self.news:
                self._end, self._empty = after or None, (after, max(start, reached))
            fetch.set_result(found)
        except Exception as error:
            fetch.set_exception(error)
            fetch.exception()  # its reader may have left
        finally:
            fetch.cancel()
            if not found and self._fetches.get(after) is fetch:
                del self._fetches[after]


class Tails:
    def __init__(self, kernel: Kernel, stream: OutputStream) -> None:
        self._kernel = kernel
        self._stream = stream
        self._by_path: dict[str, Tail] = {}
        kernel.gate.on_change.append(self.doubt)
        kernel.on_drain.append(self.doubt)

    def __bool__(self) -> bool:
        return bool(self._by_path)

    def doubt(self, stream_last: int = 0) -> None:
        for tail in self._by_path.values():
            tail.doubt(stream_last)

    @asynccontextmanager
    async def joined(self, path: str) -> AsyncIterator[Tail]:
        link = self._kernel.nats
        tail = self._by_path.get(path) or self._by_path.setdefault(path, Tail(self._kernel, self._stream, path))
        tail.readers += 1
        try:
            if tail.readers == 1:
                await link.listen(tail.listener)
            if not tail.is_listening:
                await link.sync()
                tail.is_listening = True
            yield tail
        finally:
            tail.readers -= 1
            if not tail.readers:
                del self._by_path[path]
                self._kernel.background.errand(link.unlisten(tail.listener))
                del tail.listener  # it leads back to the tail, whose messages would wait for the garbage collector
