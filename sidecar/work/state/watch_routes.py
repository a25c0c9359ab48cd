"""/v1/watch"""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial

import orjson
from aiohttp import web

from sidecar.api.http.feed import resumed_at, wants_stream
from sidecar.api.http.replies import json_reply
from sidecar.api.http.requests import NAME, Query, parse_flag, path_name
from sidecar.api.http.sse import OUTAGE_PAUSE_SECONDS, EventStream
from sidecar.core.errors import BackendUnavailable
from sidecar.core.formats.limits import BATCH_ITEMS, WAIT_SECONDS
from sidecar.core.kernel import Kernel
from sidecar.core.tasks.background import outlast_outages
from sidecar.work.state import store
from sidecar.work.state.models import Change, HistoryGone, Position
from sidecar.work.state.service import StateService
from sidecar.work.state.watch import Watch

# A snapshot is read, and held in memory, this much at a time.
_SNAPSHOT_PAGE = 5000
_SNAPSHOT_BYTES = 2 * store.SCRIPT_BYTES

# `StateService.page` for one space and prefix.
_Pager = Callable[[Position | None, str | None, int, int], Awaitable[tuple[list[Change], Position, str | None]]]


def watch_routes(kernel: Kernel, service: StateService) -> list[web.RouteDef]:
    async def serve(request: web.Request) -> web.StreamResponse:
        space, query = path_name(request), Query(request, "prefix", "after", "wait", "limit", "values")
        prefix, after, limit, wait = query.prefix(), query.get("after", Position.parse), query.limit(), query.wait()
        with_values = query.get("values", parse_flag) is not False
        if (resumed := resumed_at(request, Position.parse)) is not None:
            after = resumed
        await kernel.gate.require_open()
        replica = service.replicas.use(space)
        watch = Watch(kernel, replica, prefix, after)
        with replica.watched():
            if wants_stream(request):
                return await follow(EventStream(request), watch, partial(service.page, space, prefix), with_values)
            deadline = time.monotonic() + wait
            while not (changes := await watch.read(limit)) and not kernel.draining:
                if (left := deadline - time.monotonic()) <= 0:
                    break
                await watch.wait(left)
        assert watch.position
        views = [change.change_view(with_values) for change in changes]
        return json_reply({"changes": views, "revision": watch.position.revision, "cursor": str(watch.position)})

    async def follow(stream: EventStream, watch: Watch, page: _Pager, with_values: bool) -> web.StreamResponse:
        async with stream:
            while not kernel.draining:
                try:
                    if watch.position is None:
                        watch.position = await _send_snapshot(stream, page)
                    changes = await watch.read(BATCH_ITEMS)
                except HistoryGone:
                    watch.position = None
                    continue
                except BackendUnavailable:
                    await asyncio.sleep(OUTAGE_PAUSE_SECONDS)
                    continue
                for change in changes:
                    await stream.send(orjson.dumps(change.change_view(with_values)), "change", str(change.position))
                if not changes and not kernel.draining:
                    await watch.wait(WAIT_SECONDS)
        return stream.response

    return [web.get(f"/v1/watch/{NAME}", serve, allow_head=False)]


async def _send_snapshot(stream: EventStream, page: _Pager) -> Position:
    items, at, last = await page(None, None, _SNAPSHOT_PAGE, _SNAPSHOT_BYTES)

    async def parts(items: list[Change], last: str | None) -> AsyncIterator[bytes]:
        yield b'{"items":[' + _joined(items)
        while last is not None:
            items, _, last = await outlast_outages(partial(page, at, last, _SNAPSHOT_PAGE, _SNAPSHOT_BYTES))
            yield b"," + _joined(items) if items else b""
        yield b'],"revision":%d}' % at.revision

    await stream.send_in_parts(parts(items, last), "snapshot", str(at))
    return at


def _joined(items: list[Change]) -> bytes:
    return b",".join(orjson.dumps(item.item_view()) for item in items)
