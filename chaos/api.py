"""Calls the sidecars as a careful agent does, and records each call."""

import asyncio
import copy
import random
import re
import secrets
import time
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import aiohttp
import orjson

from chaos.history import Recorder, outcome_of
from chaos.sockets import Socket

# Past the longest wait that is asked for, plus the 3 s in which a sidecar gives up.
PATIENCE = aiohttp.ClientTimeout(total=5)
STREAM_PATIENCE = aiohttp.ClientTimeout(sock_read=4)
BROKEN = (aiohttp.ClientError, OSError)
HTTP_ONLY = re.compile(r"/proxy/|^/v1/artifacts|^/(?!v1/)")


class Reply(NamedTuple):
    status: int
    body: Any
    was_repeated: bool
    # The socket that it came over, and when it was asked for there: the sidecar had that open until then at least.
    tie: tuple[str, float] | None

    @property
    def ok(self) -> bool:
        return self.status < 400


class Message(NamedTuple):
    event: str
    id: str | None
    data: Any


class Api:
    def __init__(self, urls: Sequence[str], recorder: Recorder, chance: random.Random, over_socket: float = 0) -> None:
        """`over_socket` is the share of the calls that take it, of those that can."""
        self.recorder = recorder
        self.session = aiohttp.ClientSession(timeout=PATIENCE, connector=aiohttp.TCPConnector(limit=0))
        self._urls = urls
        self._chance = chance
        self._over_socket = over_socket
        self._sockets: dict[str, Socket] = {}

    async def close(self) -> None:
        for socket in self._sockets.values():
            socket.close()
        await self.session.close()

    def through(self, urls: Sequence[str]) -> "Api":
        """The same, at these sidecars alone."""
        api = copy.copy(self)
        api._urls = urls
        return api

    async def call(
        self,
        op: str,
        path: str,
        body: Any = None,
        *,
        method: str = "POST",
        args: dict[str, Any] | None = None,
        keep: Callable[[Any], Any] = lambda reply: reply,
        keyed: bool = False,
        headers: dict[str, str] | None = None,
    ) -> Reply:
        """Repeat it, at any sidecar, until its outcome is known. The history gets `args`, and `keep(reply)`."""
        number = self.recorder.begin(op, args or {})
        headers = (headers or {}) | ({"Idempotency-Key": secrets.token_hex(12)} if keyed else {})
        was_repeated = False
        while True:
            if self._chance.random() < self._over_socket and not HTTP_ONLY.search(path):
                socket = self._socket()
                tie = (socket.id, time.time())
                status, answer = await _send_over(socket, method, path, body, headers)
            else:
                tie = None
                status, answer = await self._send(method, path, body, headers)
            outcome = outcome_of(status)
            self.recorder.answer(number, status, keep(answer) if outcome == "acknowledged" else answer)
            if status and outcome != "unknown":
                return Reply(status, answer, was_repeated, tie)
            was_repeated = True
            await asyncio.sleep(self._chance.uniform(0.05, 0.3))

    async def get(self, path: str) -> Any:
        reply = await self.call("read", path, method="GET", args={"path": path}, keep=lambda _: None)
        if not reply.ok:
            raise RuntimeError(f"GET {path} was refused: {reply.body}")
        return reply.body

    async def publish(self, events: list[dict[str, Any]]) -> None:
        await self.call(
            "publish",
            "/v1/events",
            events if len(events) > 1 else events[0],
            args={"ids": [event["id"] for event in events]},
            keep=lambda reply: [int(event["sequence"]) for event in reply.get("events", [reply])],
        )

    async def stream(self, path: str, last_id: str | None = None) -> AsyncGenerator[list[Message], None]:
        """One connection's messages, as they arrive together, until it breaks or falls silent."""
        headers = {"Accept": "text/event-stream"} | ({"Last-Event-ID": last_id} if last_id else {})
        number, rest = self.recorder.begin("stream", {"path": path}), b""
        with suppress(*BROKEN):
            async with self.session.get(self._url(path), headers=headers, timeout=STREAM_PATIENCE) as response:
                self.recorder.answer(number, response.status, None if response.ok else await _read(response))
                async for data in response.content.iter_any():
                    *blocks, rest = (rest + data).split(b"\n\n")
                    if messages := [message for block in blocks if (message := _parse(block))]:
                        yield messages
        await asyncio.sleep(0.2)

    def _url(self, path: str) -> str:
        return self._chance.choice(self._urls) + path

    def _socket(self) -> Socket:
        url = self._url("")
        if url not in self._sockets or self._sockets[url].is_closed:
            self._sockets[url] = Socket(self.session, url)
        return self._sockets[url]

    async def _send(self, method: str, path: str, body: Any, headers: dict[str, str]) -> tuple[int | None, Any]:
        data = body if body is None or isinstance(body, bytes) else orjson.dumps(body)
        try:
            async with self.session.request(method, self._url(path), data=data, headers=headers) as response:
                return response.status, await _read(response)
        except BROKEN:
            return None, None


async def _send_over(
    socket: Socket, method: str, path: str, body: Any, headers: dict[str, str]
) -> tuple[int | None, Any]:
    try:
        async with asyncio.timeout(PATIENCE.total):
            return await socket.call(method, path, body, headers)
    except TimeoutError:
        socket.close()
        return None, None


async def _read(response: aiohttp.ClientResponse) -> Any:
    body = await response.read()
    if "json" in response.content_type:
        return orjson.loads(body)
    return body if response.ok else {"code": "not_json", "detail": body.decode(errors="replace")}


def _parse(block: bytes) -> Message | None:
    fields = dict(line.partition(": ")[::2] for line in block.decode().split("\n"))
    if "data" not in fields:
        return None
    return Message(fields.get("event", "message"), fields.get("id"), orjson.loads(fields["data"]))
