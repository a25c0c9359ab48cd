"""A DBOS application whose HTTP handler starts a workflow, and a producer that posts to it."""

import asyncio
import os
from typing import Any

from aiohttp import web
from dbos import DBOS, SetWorkflowID

from benchmarks.agents.over_http import Client
from benchmarks.agents.sender import Sender
from benchmarks.ledger import Ledger
from benchmarks.workload import Load, payload, take_step
from sidecar.cli.local.ports import HOST


class DbosSender(Sender):
    def __init__(self, url: str) -> None:
        self._client = Client(url)

    async def send(self, numbers: range) -> None:
        for number in numbers:
            await self._client.call("POST", "/handle", payload(number))

    async def unsettled(self) -> int:
        # Like Restate, it is spared the wait for its last completions.
        return 0


async def connect(url: str) -> Sender:
    return DbosSender(url)


async def consume(port: str, load: Load, ledger: Ledger) -> None:
    database = os.environ["BENCH_DATABASE"]
    # DBOS 3 has no admin server, and without a key it does not connect to its Conductor.
    DBOS(config={"name": "bench", "system_database_url": database, "enable_otlp": False})
    step, slots = DBOS.step()(take_step), asyncio.Semaphore(load.callers)

    @DBOS.workflow()
    async def handle(data: dict[str, Any]) -> None:
        async with slots:
            for _ in range(load.steps):
                data = await step(data["n"])
            ledger.note([data["n"]])

    async def start(request: web.Request) -> web.Response:
        data = await request.json()
        with SetWorkflowID(str(data["n"])):
            await DBOS.start_workflow_async(handle, data)
        return web.Response(status=202)

    async def health(request: web.Request) -> web.Response:
        return web.Response()

    DBOS.launch()
    application = web.Application()
    application.add_routes([web.post("/handle", start), web.get("/health", health)])
    await (runner := web.AppRunner(application, access_log=None)).setup()
    await web.TCPSite(runner, HOST, int(port)).start()
    await asyncio.Event().wait()
