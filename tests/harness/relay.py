"""A loopback TCP relay between a sidecar and a backend, which can stop the traffic at an exact step."""

import asyncio
import socket
import weakref
from contextlib import suppress

import msgspec

from sidecar.cli.local.relay import BaseRelay

BUFFER_BYTES = 2**17  # small, so that the sidecar soon feels a backend that does not read


def script(name):
    """How a call of this Lua script looks on the wire."""
    return msgspec.msgpack.encode("script") + msgspec.msgpack.encode(name)


class Trap:
    """Holds a request that has the given bytes; or, with `reply`, lets it pass and holds the answer that has those."""

    def __init__(self, request, reply):
        self.request = request
        self.reply = reply
        self._sprung = asyncio.Event()
        self._released = asyncio.Event()

    async def sprung(self, seconds=60):
        await asyncio.wait_for(self._sprung.wait(), seconds)

    def release(self):
        self._released.set()

    async def hold(self):
        self._sprung.set()
        await self._released.wait()


class Relay(BaseRelay):
    def __init__(self, server):
        super().__init__(server)
        self.accepted = 0
        self.stalled = False  # the backend does not read what is sent
        self.rewrites = {}  # of requests
        self.reply_rewrites = {}
        self.delay = 0.0  # seconds, for each read in either direction
        self._traps = []
        self._half_open = weakref.WeakSet()

    async def __aenter__(self):
        await super().__aenter__()
        self._listener.sockets[0].setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, BUFFER_BYTES)
        return self

    @property
    def open(self):
        return len(self._connections)

    def trap(self, request, reply=None):
        """It springs once."""
        self._traps.append(Trap(request, reply))
        return self._traps[-1]

    def half_open(self):
        """From now on the open connections carry requests, but no reply and no hang-up. New ones are sound."""
        self._half_open.update(self._connections)

    def _accept(self, reader, writer):
        self.accepted += 1
        super()._accept(reader, writer)

    def _directions(self, requests, replies):
        requests[1].get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, BUFFER_BYTES)
        awaiting_reply, connection = [], asyncio.current_task()
        return self._pass_requests(*requests, awaiting_reply), self._pass_replies(*replies, awaiting_reply, connection)

    async def _pass_requests(self, reader, writer, awaiting_reply):
        with suppress(OSError):
            while data := await reader.read(2**16):
                if trap := _take(self._traps, "request", data):
                    if trap.reply is None:
                        await trap.hold()
                    else:
                        awaiting_reply.append(trap)
                if self.delay:
                    await asyncio.sleep(self.delay)
                for old, new in self.rewrites.items():
                    data = data.replace(old, new)
                writer.write(data)
                self.stalled = writer.transport.get_write_buffer_size() > 0
                await writer.drain()

    async def _pass_replies(self, reader, writer, awaiting_reply, connection):
        with suppress(OSError):
            while data := await reader.read(2**16):
                if trap := _take(awaiting_reply, "reply", data):
                    await trap.hold()
                if self.delay:
                    await asyncio.sleep(self.delay)
                for old, new in self.reply_rewrites.items():
                    data = data.replace(old, new)
                if connection not in self._half_open:
                    writer.write(data)
                    await writer.drain()
        if connection in self._half_open:
            await asyncio.Event().wait()


def _take(traps, side, data):
    trap = next((trap for trap in traps if getattr(trap, side) in data), None)
    if trap:
        traps.remove(trap)
    return trap


class Wires:
    """A sidecar's way to both backends. Start it with `**wires.urls`."""

    def __init__(self, nats, redis, namespace):
        self.nats = nats
        self.redis = redis
        self.urls = {"nats_url": nats.url, "redis_url": redis.url}
        self._namespace = namespace

    def trap(self, step):
        """`step` is "before" or "after", then "append" (to the log), "audit" (a block's append) or a script's name."""
        moment, name = step.split()
        if name in ("append", "audit"):
            role = "log" if name == "append" else "audit"
            receipt = f'"stream":"{self._namespace.stream(role)}"'.encode()
            request = f"PUB {self._namespace.subject(role)}".encode()
            return self.nats.trap(request, receipt if moment == "after" else None)
        return self.redis.trap(script(name), b"" if moment == "after" else None)

    def cut(self):
        self.nats.cut()
        self.redis.cut()
