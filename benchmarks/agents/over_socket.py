"""The agents of `over_http`, each with one WebSocket to its sidecar, through the same client library."""

import asyncio
import itertools
from typing import Any

import orjson
from aiohttp import ClientSession, ClientWebSocketResponse, WSMsgType

from benchmarks.agents.over_http import HttpSender, Refused, work_with
from benchmarks.agents.sender import Sender
from benchmarks.errors import BenchmarkError
from benchmarks.ledger import Ledger
from benchmarks.workload import Load


class Client:
    def __init__(self, session: ClientSession, socket: ClientWebSocketResponse) -> None:
        self._session = session
        self._socket = socket
        self._ids = itertools.count()
        self._replies: dict[int, asyncio.Future[Any]] = {}
        self._unsent: list[object] = []
        self._reading = asyncio.create_task(self._read())

    @classmethod
    async def open(cls, url: str) -> "Client":
        session = ClientSession(url)
        return cls(session, await session.ws_connect("/v1/socket", max_msg_size=0))

    async def call(self, method: str, path: str, body: object = None) -> Any:
        call = {"id": (id := next(self._ids)), "method": method, "path": path}
        self._unsent.append(call if body is None else call | {"body": body})
        answered = self._replies[id] = asyncio.get_running_loop().create_future()
        if len(self._unsent) == 1:
            await asyncio.sleep(0)  # the first caller of a loop turn sends the calls of all
            calls, self._unsent = self._unsent, []
            await self._socket.send_frame(orjson.dumps(calls), WSMsgType.TEXT)
        reply = await answered
        if reply["status"] >= 400:
            raise Refused(f"{method} {path} answered {reply['status']}: {reply['body']}", reply["status"])
        return reply["body"]

    async def close(self) -> None:
        await self._socket.close()
        await self._reading

    async def _read(self) -> None:
        try:
            async for frame in self._socket:
                items = orjson.loads(frame.data)
                for reply in items if isinstance(items, list) else [items]:
                    if "id" in reply:
                        self._replies.pop(reply["id"]).set_result(reply)
        finally:
            for answered in self._replies.values():
                if not answered.done():
                    answered.set_exception(BenchmarkError("The socket has closed."))
            await self._session.close()


async def connect(url: str) -> Sender:
    return HttpSender(await Client.open(url))


async def consume(url: str, load: Load, ledger: Ledger) -> None:
    await work_with(await Client.open(url), load, ledger)
