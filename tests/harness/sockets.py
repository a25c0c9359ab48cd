"""A client of GET /v1/socket. With `--transport socket`, `Client` sends through it all that a socket can carry."""

import asyncio
import itertools
import json
from contextlib import suppress

import aiohttp
import msgspec
from multidict import CIMultiDict

# A call that is about these is about HTTP itself.
_OF_HTTP = ("Host", "Origin", "Sec-Fetch-Site", "Content-Encoding", "Content-Length", "Transfer-Encoding")


class Item(msgspec.Struct, forbid_unknown_fields=True):
    id: int | str | None = None
    status: int | None = None
    headers: dict[str, str] = {}
    body: msgspec.Raw = msgspec.Raw(b"null")
    lost: dict[str, str] | None = None


def items_in(frame):
    found = msgspec.json.decode(frame, type=Item | list[Item])
    return found if isinstance(found, list) else [found]


def can_carry(path, data, headers):
    if not path.startswith("/v1/") or any(name in CIMultiDict(headers or {}) for name in _OF_HTTP):
        return False
    try:
        return not data or json.loads(data.decode(), parse_int=len) is not None  # a null `body` is none
    except (ValueError, RecursionError):
        return False


class Socket:
    def __init__(self, connection):
        self.connection = connection
        self.unasked = asyncio.Queue()  # notices, and replies that no `call` waits for
        self._ids = itertools.count(1_000_000)
        self._replies = {}
        self.reading = asyncio.create_task(self._read())

    @classmethod
    async def open(cls, client, **options):
        return cls(await client.session.ws_connect(f"{client.url}/v1/socket", max_msg_size=0, **options))

    async def send(self, frame):
        await self.connection.send_str(frame if isinstance(frame, str) else json.dumps(frame))

    async def receive(self):
        return await asyncio.wait_for(self.unasked.get(), 20)

    async def call(self, method, path, data=None, headers=None):
        """The status, the headers and the body, as HTTP would have them."""
        id = next(self._ids)
        call = json.dumps({"id": id, "method": method, "path": path, "headers": dict(headers or {})})
        self._replies[id] = asyncio.get_running_loop().create_future()
        try:
            await self.send(f'{call[:-1]}, "body": {data.decode()}}}' if data else call)
            reply = await asyncio.wait_for(self._replies[id], 60)
        except asyncio.CancelledError:
            with suppress(ConnectionError):
                await self.send({"id": id, "cancel": True})
            raise
        finally:
            del self._replies[id]
        kind = "application/problem+json" if reply.status >= 400 else "application/json"
        body = bytes(reply.body)
        return (
            reply.status,
            CIMultiDict({"Content-Type": kind, **reply.headers}),
            b"" if body == b"null" else body + b"\n",
        )

    async def _read(self):
        try:
            async for frame in self.connection:
                for item in items_in(frame.data) if frame.type is aiohttp.WSMsgType.TEXT else ():
                    if item.id not in self._replies:
                        self.unasked.put_nowait(item)
                    elif not self._replies[item.id].done():
                        self._replies[item.id].set_result(item)
        finally:
            for reply in self._replies.values():
                if not reply.done():
                    reply.set_exception(aiohttp.ServerDisconnectedError())
