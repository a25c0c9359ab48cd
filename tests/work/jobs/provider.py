"""A stand-in for every provider's status paths."""

import asyncio
import json
import time
from contextlib import asynccontextmanager
from typing import NamedTuple

from aiohttp import web


class Seen(NamedTuple):
    path: str
    headers: dict
    at: float


class StandIn:
    def __init__(self):
        self.url = None
        self.seen = []
        self.usual = {"status": "in_progress"}
        self.answering = asyncio.Event()
        self.answering.set()
        self._answers = {}

    def answer(self, path, body, status=200, headers=None):
        """A status of None breaks the connection."""
        self._answers[path] = (body, status, headers)

    def times(self, path=None):
        return [it.at for it in self.seen if path in (None, it.path)]

    async def handle(self, request):
        self.seen.append(Seen(request.raw_path, request.headers, time.monotonic()))
        await self.answering.wait()
        body, status, headers = self._answers.get(request.raw_path.partition("?")[0], (self.usual, 200, None))
        if status is None:
            request.transport.abort()
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        return web.Response(body=data, status=status or 500, headers=headers, content_type="application/json")


@asynccontextmanager
async def standing_in():
    provider, app = StandIn(), web.Application()
    app.router.add_get("/{path:.*}", provider.handle)
    runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    provider.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
    try:
        yield provider
    finally:
        await runner.cleanup()
