"""A caller's WebSocket to one sidecar."""

import asyncio
import itertools
import secrets
from typing import Any

import aiohttp
import orjson


class Socket:
    """One connection. Once it is closed, the caller makes another."""

    def __init__(self, session: aiohttp.ClientSession, url: str) -> None:
        self.id = secrets.token_hex(4)
        self._numbers = itertools.count()
        self._replies: dict[int, asyncio.Future[Any]] = {}
        self._outgoing: asyncio.Queue[dict[str, Any]] = asyncio.Queue()
        self._running = asyncio.create_task(self._run(session, url))
        self._running.add_done_callback(self._fail_calls)

    @property
    def is_closed(self) -> bool:
        return self._running.done() or bool(self._running.cancelling())

    def close(self) -> None:
        self._running.cancel()

    async def call(self, method: str, path: str, body: Any, headers: dict[str, str]) -> tuple[int | None, Any]:
        """No status, if the connection broke."""
        id = next(self._numbers)
        self._replies[id] = reply = asyncio.get_running_loop().create_future()
        self._outgoing.put_nowait({"id": id, "method": method, "path": path, "body": body, "headers": headers})
        answer = await reply
        return answer.get("status"), answer.get("body")

    async def _run(self, session: aiohttp.ClientSession, url: str) -> None:
        socket = await session.ws_connect(f"{url}/v1/socket", max_msg_size=0, timeout=aiohttp.ClientWSTimeout(None, 0))
        writing = asyncio.create_task(self._write(socket))
        try:
            async for frame in socket:
                if frame.type is aiohttp.WSMsgType.TEXT:
                    items = orjson.loads(frame.data)
                    for item in items if isinstance(items, list) else [items]:
                        if "lost" not in item and not (reply := self._replies.pop(item["id"])).cancelled():
                            reply.set_result(item)
        finally:
            writing.cancel()
            await asyncio.gather(writing, socket.close(), return_exceptions=True)

    async def _write(self, socket: aiohttp.ClientWebSocketResponse) -> None:
        while True:
            calls = [await self._outgoing.get()]
            calls += [self._outgoing.get_nowait() for _ in range(self._outgoing.qsize())]
            await socket.send_frame(orjson.dumps(calls), aiohttp.WSMsgType.TEXT)

    def _fail_calls(self, running: asyncio.Task[None]) -> None:
        for reply in self._replies.values():
            if not reply.done():
                reply.set_result({})
        error = None if running.cancelled() else running.exception()
        if error and not isinstance(error, aiohttp.ClientError | OSError):
            raise error  # such as a reply that no call asked for, which `no_traceback` then finds
