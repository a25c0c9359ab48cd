"""Many agents that work on the subscription "work" at once, through several sidecars."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager

from aiohttp import web
from aiohttp.test_utils import TestServer

TRANSPORTS = ["poll", "stream", "callback"]
PER_SIDECAR = 4


class Crowd:
    def __init__(self, transport, sidecars):
        self.transport = transport
        self.sidecars = sidecars
        self.sidecar = sidecars[0]

    @asynccontextmanager
    async def working(self, handle, **settings):
        """`handle(delivery)` returns "ack", "retry" or "dead"; or None, to let the delivery expire."""
        settings = {"backoff": {"initial": 0.01, "max": 0.01}, **settings}
        async with AsyncExitStack() as stack:
            if self.transport == "callback":
                url = await self._serve(stack, handle)
                await self.sidecar.subscribe(callback={"url": url, "concurrency": PER_SIDECAR}, **settings)
                yield
                return
            await self.sidecar.subscribe(**settings)
            group = await stack.enter_async_context(asyncio.TaskGroup())
            receive = _poll if self.transport == "poll" else _stream
            for sidecar in self.sidecars * PER_SIDECAR:
                stack.callback(group.create_task(receive(sidecar, handle)).cancel)
            yield

    async def _serve(self, stack, handle):
        async def called(request):
            await _settle(self.sidecars[-1], await request.json(), handle)
            return web.Response(status=202)

        app = web.Application()
        app.router.add_post("/", called)
        server = await stack.enter_async_context(TestServer(app, host="127.0.0.1"))
        return str(server.make_url("/"))


async def _settle(sidecar, delivery, handle):
    if verdict := await handle(delivery):
        verb, body = ("ack", {}) if verdict == "ack" else ("nack", {"outcome": verdict})
        assert (await sidecar.settle(verb, delivery, body)).status in (200, 409)


async def _poll(sidecar, handle):
    while True:
        for delivery in await sidecar.next(wait=50):
            await _settle(sidecar, delivery, handle)


async def _stream(sidecar, handle):
    async with sidecar.stream("/v1/subscriptions/work/stream") as stream:
        while message := await stream.next():
            await _settle(sidecar, message["data"], handle)
