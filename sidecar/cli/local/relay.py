"""A loopback TCP relay in front of a server. A subclass says how the bytes are passed on."""

import asyncio
import selectors
import threading
from abc import ABC, abstractmethod
from asyncio import StreamReader, StreamWriter
from collections.abc import Coroutine, Sequence
from typing import Any, Self

from sidecar.cli.local.ports import HOST
from sidecar.cli.local.servers import Server

Ends = tuple[StreamReader, StreamWriter]
Directions = Sequence[Coroutine[Any, Any, None]]


class BaseRelay(ABC):
    def __init__(self, server: Server) -> None:
        self.blocked = False
        self._target = server
        self._connections: set[asyncio.Task[None]] = set()

    async def __aenter__(self) -> Self:
        self._listener = await asyncio.start_server(self._accept, HOST, 0)
        self.port = self._listener.sockets[0].getsockname()[1]
        self.url = f"{self._target.scheme}://{HOST}:{self.port}"
        return self

    async def __aexit__(self, *_: object) -> None:
        self._listener.close()
        self.block()
        await asyncio.gather(*self._connections, return_exceptions=True)

    def cut(self) -> None:
        """Break the open connections, losing whatever is held."""
        for connection in self._connections:
            connection.cancel()

    def block(self) -> None:
        self.blocked = True
        self.cut()

    def unblock(self) -> None:
        self.blocked = False

    @abstractmethod
    def _directions(self, requests: Ends, replies: Ends) -> Directions:
        """The connection ends with the first of these."""

    def _accept(self, reader: StreamReader, writer: StreamWriter) -> None:
        connection = asyncio.create_task(self._connect(reader, writer))
        self._connections.add(connection)
        connection.add_done_callback(self._connections.discard)
        connection.add_done_callback(lambda _: writer.close())

    async def _connect(self, from_client: StreamReader, to_client: StreamWriter) -> None:
        if self.blocked:
            return
        try:
            from_server, to_server = await asyncio.open_connection(HOST, self._target.port)
        except OSError:
            return
        directions = [*map(asyncio.create_task, self._directions((from_client, to_server), (from_server, to_client)))]
        try:
            await asyncio.wait(directions, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for direction in directions:
                direction.cancel()
            to_server.close()


class ThreadedRelay(BaseRelay):
    """For callers without an event loop."""

    def __enter__(self) -> Self:
        # `select` waits to the microsecond, where epoll would round each delay up to a millisecond.
        self._loop = asyncio.SelectorEventLoop(selectors.SelectSelector())
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        return asyncio.run_coroutine_threadsafe(self.__aenter__(), self._loop).result()

    def __exit__(self, *_: object) -> None:
        asyncio.run_coroutine_threadsafe(self.__aexit__(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def cut(self) -> None:
        self._loop.call_soon_threadsafe(super().cut)
