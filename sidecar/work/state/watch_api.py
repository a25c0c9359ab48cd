"""/v1/watch"""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from typing import Annotated

import orjson

from sidecar.api.call import Call, Streamed
from sidecar.api.http.sse import OUTAGE_PAUSE_SECONDS, EventStream
from sidecar.api.openapi.shapes import record
from sidecar.api.openapi.values import matching
from sidecar.api.operation import Operations, Reply, Requires
from sidecar.api.params import RESUMING, Limit, Param, a_flag, a_wait
from sidecar.core.errors import BackendUnavailable
from sidecar.core.formats.limits import BATCH_ITEMS, WAIT_SECONDS
from sidecar.core.kernel import Kernel
from sidecar.core.tasks.background import outlast_outages
from sidecar.work.state import store
from sidecar.work.state.api import CHANGE, ITEM, MAY_READ, TAG, Prefix, Space
from sidecar.work.state.models import Change, HistoryGone, Position
from sidecar.work.state.service import StateService
from sidecar.work.state.watch import Watch

# A snapshot is read, and held in memory, this much at a time.
_SNAPSHOT_PAGE = 5000
_SNAPSHOT_BYTES = 2 * store.SCRIPT_BYTES

# `StateService.page` for one space and prefix.
_Pager = Callable[[Position | None, str | None, int, int], Awaitable[tuple[list[Change], Position, str | None]]]

_CHANGES = Reply(
    "Oldest first.",
    record(changes=[CHANGE], revision=1, cursor="1-1798170000000001"),
    {"snapshot": record(items=[ITEM], revision=1), "change": CHANGE},
)
_AFTER = Param(
    matching("[0-9]{1,15}(?:-[0-9]{1,16})?"), "A revision or a `cursor`; by default, now.", "0", parse=Position.parse
)

operations = Operations(TAG, gate=Requires.BOTH)


@operations(
    "GET /v1/watch/{space}",
    "watch",
    {200: _CHANGES},
    needs=MAY_READ,
    viewers=True,
    headers=RESUMING,
    errors=[HistoryGone],
)
async def serve(
    kernel: Kernel,
    service: StateService,
    call: Call,
    space: Space,
    prefix: Prefix,
    after: Annotated[Position | None, _AFTER],
    values: Annotated[bool, a_flag("False leaves out the value after a patch.", True)],
    limit: Limit,
    wait: Annotated[float, a_wait("there is a change")],
) -> object:
    """See every change, in order.

    With `Accept: text/event-stream` it keeps sending, and begins with a snapshot unless it has `after`.

    If the history overtakes a snapshot that is being sent, the connection is broken off: connect again.
    """
    replica = service.replicas.use(space)
    watch = Watch(kernel, replica, prefix, call.resumed_at(Position.parse) or after)

    async def follow(stream: EventStream) -> None:
        with replica.watched():
            await _follow(kernel, stream, watch, partial(service.page, space, prefix), values)

    if call.wants_stream:
        return Streamed(follow)
    deadline = time.monotonic() + wait
    with replica.watched():
        while not (changes := await watch.read(limit)) and not kernel.draining:
            if (left := deadline - time.monotonic()) <= 0:
                break
            await watch.wait(left)
    assert watch.position
    views = [change.change_view(values) for change in changes]
    return {"changes": views, "revision": watch.position.revision, "cursor": str(watch.position)}


async def _follow(kernel: Kernel, stream: EventStream, watch: Watch, page: _Pager, with_values: bool) -> None:
    async with stream:
        if watch.position:
            await stream.send_cursor(str(watch.position))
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
