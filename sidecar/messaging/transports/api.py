"""/v1/subscriptions/{name}/stream and /v1/socket"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext, suppress
from typing import Annotated

import orjson
from aiohttp import web

from sidecar.api.call import Call, Streamed
from sidecar.api.http.sse import OUTAGE_PAUSE_SECONDS, EventStream
from sidecar.api.openapi.shapes import about, record, word
from sidecar.api.openapi.values import A_DELIVERY
from sidecar.api.operation import Operations, Reply, Requires
from sidecar.api.params import a_count, a_flag
from sidecar.api.policy.rights import ANYONE
from sidecar.core import timing
from sidecar.core.errors import BackendUnavailable, Draining, NotFound
from sidecar.core.formats.limits import WAIT_SECONDS
from sidecar.core.kernel import Kernel
from sidecar.messaging.queues.api import deliveries, shapes
from sidecar.messaging.queues.api.subscriptions import SubscriptionName
from sidecar.messaging.queues.models import SUBSCRIPTIONS, DeliveryLost
from sidecar.messaging.queues.service import Queues
from sidecar.messaging.transports.sockets import Sockets
from sidecar.messaging.transports.tether import Tether

_SILENT = "The deliveries of this stream expired, and none was settled since. Connect again for more."
_LOST = record(
    id=A_DELIVERY,
    reason=about(
        word("cancelled", "expired", "released", "moved", "unknown"),
        "`cancelled`: with its task, run or subscription. `released`: a sidecar gave it back. `moved`: another sidecar "
        "now looks after it. `unknown`: it is over, and the message that said why was lost.",
    ),
)
_EVENTS = {"delivery": shapes.DELIVERY, "lost": _LOST}

operations = Operations(deliveries.TAG, gate=Requires.BOTH)


@operations(
    "GET /v1/subscriptions/{name}/stream",
    "streamDeliveries",
    {200: Reply("They stay claimed only while the connection lasts.", events=_EVENTS)},
    needs=SUBSCRIPTIONS.of("name"),
    errors=[NotFound, Draining],
)
async def stream_deliveries(
    kernel: Kernel,
    queues: Queues,
    name: SubscriptionName,
    max: Annotated[int, a_count("The most that are unsettled at a time.", 1, 1)],
    notices: Annotated[bool, a_flag("Also send a `lost` event for each delivery that ends without being settled.")],
) -> Streamed:
    """Take deliveries as a stream.

    Once one expires, no more come until one is settled or extended, however late.

    After 30 s of that with nothing unsettled, it ends with the error `delivery_lost`: connect again. A delivery whose
    connection ends costs an attempt, unless the agent hung up before it was sent, or within half a second of settling
    the one before.
    """
    if kernel.draining:
        raise Draining
    await queues.subscriptions.status(name)

    async def serve(stream: EventStream) -> None:
        lost: asyncio.Queue[dict[str, str]] = asyncio.Queue()
        tether = Tether(kernel, queues, name, lost.put_nowait if notices else None)
        async with stream, tether.holding(), _telling(kernel, stream, lost) if notices else nullcontext():
            while tether.unsettled or not kernel.draining:
                if tether.is_silent:
                    # An agent that has dropped a delivery, but still reads, shows life by connecting again.
                    if not await tether.changes_within(timing.SILENT_STREAM_SECONDS) and not tether.unsettled:
                        raise DeliveryLost(_SILENT)
                    continue
                try:
                    for delivery in await tether.take(max, WAIT_SECONDS):
                        if tether.begin_sending(delivery.claim.id):
                            await stream.send(orjson.dumps(delivery.view()), event="delivery")
                except BackendUnavailable:
                    await asyncio.sleep(OUTAGE_PAUSE_SECONDS)

    return Streamed(serve)


# Each call has its own operation's right and gate. OpenAPI cannot describe frames.
@operations(
    "GET /v1/socket", "openSocket", {}, needs=ANYONE, gate=Requires.NOTHING, allows_head=False, is_described=False
)
async def open_socket(sockets: Sockets, call: Call, request: web.Request) -> web.StreamResponse:
    """Carry many calls over one WebSocket.

    A frame is `{"id", "method", "path", "body", "headers"}` or a list of those, and a reply `{"id", "status", "body"}`.
    Deliveries that are taken without a `ttl` stay claimed only while the connection lasts.
    """
    return await sockets.serve(request, call.caller)


@asynccontextmanager
async def _telling(kernel: Kernel, stream: EventStream, lost: asyncio.Queue[dict[str, str]]) -> AsyncIterator[None]:
    """Sends notices beside the deliveries, whose loop may be waiting for work."""

    async def tell() -> None:
        with suppress(ConnectionError):
            while True:
                await stream.send(orjson.dumps(await lost.get()), event="lost")

    telling = kernel.background.errand(tell())
    try:
        yield
    finally:
        telling.cancel()
