"""A stand-in provider whose jobs end by themselves, and whose webhooks are sometimes lost or sent twice."""

import asyncio
import base64
import hmac
import time

import aiohttp
import orjson
from aiohttp import web

from benchmarks.errors import BenchmarkError
from sidecar.cli.local.ports import HOST, free_port

_KEY = b"a key for the benchmark of jobs"
SECRET = "whsec_" + base64.b64encode(_KEY).decode()


class Farm:
    def __init__(self) -> None:
        self._port = free_port()
        self.url = f"http://{HOST}:{self._port}"
        self.asked_at: list[float] = []
        self._finished: set[str] = set()

    async def start(self) -> None:
        app = web.Application()
        app.router.add_get("/v1/batches/{id}", self._status)
        self._runner = web.AppRunner(app, access_log=None)
        await self._runner.setup()
        await web.TCPSite(self._runner, HOST, self._port).start()
        self.session = aiohttp.ClientSession()

    async def close(self) -> None:
        await self.session.close()
        await self._runner.cleanup()

    async def _status(self, request: web.Request) -> web.Response:
        self.asked_at.append(time.monotonic())
        return web.json_response(
            {"status": "completed" if request.match_info["id"] in self._finished else "in_progress"}
        )

    async def work(self, job: str, seconds: float, webhooks: int = 0, hook_url: str = "") -> None:
        await asyncio.sleep(seconds)
        self._finished.add(job)
        body = orjson.dumps({"type": "batch.completed", "data": {"id": job}})
        for _ in range(webhooks):
            now = str(int(time.time()))
            signature = base64.b64encode(hmac.digest(_KEY, f"{job}.{now}.".encode() + body, "sha256")).decode()
            headers = {"webhook-id": job, "webhook-timestamp": now, "webhook-signature": f"v1,{signature}"}
            async with self.session.post(hook_url, data=body, headers=headers) as reply:
                if reply.status != 202:
                    raise BenchmarkError(f"A webhook was answered with {reply.status}: {await reply.text()}")
