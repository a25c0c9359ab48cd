"""One task as a stream: the task, its output as it comes, and then its question or its end."""

import asyncio
from functools import partial

from aiohttp import web
from msgspec import Raw

from sidecar.api.http.sse import EventStream
from sidecar.core import timing
from sidecar.core.formats.limits import PAGE_ITEMS, WAIT_SECONDS
from sidecar.core.kernel import Kernel
from sidecar.core.tasks.background import outlast_outages
from sidecar.work.a2a.chunks import Chunker
from sidecar.work.a2a.clients import Caller
from sidecar.work.a2a.protocol import Code, Json, RpcError, State, reply_to
from sidecar.work.a2a.tasks import Task, Tasks
from sidecar.work.output.feed import OutputFeed

# A worker's sidecar joins chunks for a moment, so its last words before a question may arrive after that.
_LAST_WORDS_SECONDS = 0.2


class TaskStream:
    def __init__(self, kernel: Kernel, tasks: Tasks, http: web.Request, request_id: Raw) -> None:
        self.events = EventStream(http, keep_alive=timing.A2A_KEEP_ALIVE_SECONDS)
        self._kernel = kernel
        self._tasks = tasks
        self._request_id = request_id
        self._chunker = Chunker()
        self._is_working = False

    async def send(self, result: Json) -> None:
        await self.events.send(reply_to(self._request_id, result))

    async def follow(self, caller: Caller, task: Task, feed: OutputFeed, history: int | None, is_new: bool) -> None:
        artifacts = [] if is_new else await self._chunker.so_far(feed)
        await self.send({"task": await self._tasks.view(task, history, artifacts)})
        if task.question:
            return
        self._is_working = task.state is State.WORKING
        settling = asyncio.create_task(self._tasks.until_settled(caller, task.run.id))
        try:
            while not (settling.done() or feed.ended):
                await self._send_output(task, feed)
                await _wait(feed, settling)
            task = await settling
        finally:
            settling.cancel()
        if task.question:
            await asyncio.sleep(_LAST_WORDS_SECONDS)
        await self._send_output(task, feed)
        while task.has_ended and not feed.ended:
            await outlast_outages(partial(feed.wait, WAIT_SECONDS))
            await self._send_output(task, feed)
        if not (task.question or task.has_ended):
            raise RpcError(Code.INTERNAL_ERROR, "This server is stopping. The task goes on: use SubscribeToTask.")
        if result := await self._tasks.result(task):
            await self.send({"artifactUpdate": {**task.ids, "artifact": result, "append": False, "lastChunk": True}})
        await self._send_status(task)

    async def _send_output(self, task: Task, feed: OutputFeed) -> None:
        """Up to its present end."""
        while items := await outlast_outages(partial(feed.items, PAGE_ITEMS)):
            if not self._is_working and any(it.state == "running" or it.kind in ("text", "data") for it in items):
                self._is_working = True
                await self._send_status(Task(task.run, State.WORKING, int(self._kernel.now() * 1000)))
            for chunk in self._chunker.chunks(items):
                await self.send({"artifactUpdate": {**task.ids, "artifact": chunk.artifact, "append": chunk.append}})

    async def _send_status(self, task: Task) -> None:
        await self.send({"statusUpdate": {**task.ids, "status": await self._tasks.status(task)}})


async def _wait(feed: OutputFeed, settling: "asyncio.Task[Task]") -> None:
    """For more output, or for `settling` to end."""
    if not feed.ended:
        waiting = asyncio.create_task(outlast_outages(partial(feed.wait, WAIT_SECONDS)))
        try:
            await asyncio.wait([waiting, settling], return_when=asyncio.FIRST_COMPLETED)
        finally:
            if not waiting.cancel():
                waiting.result()
