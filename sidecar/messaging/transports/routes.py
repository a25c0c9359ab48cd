"""/v1/subscriptions/{name}/stream"""

import asyncio

import orjson
from aiohttp import web

from sidecar.api.http.requests import NAME, Query, path_name
from sidecar.api.http.sse import OUTAGE_PAUSE_SECONDS, EventStream
from sidecar.core.errors import BackendUnavailable, Draining
from sidecar.core.formats.limits import WAIT_SECONDS
from sidecar.core.kernel import Kernel
from sidecar.messaging.queues.service import Queues
from sidecar.messaging.transports.tether import Tether


def stream_routes(kernel: Kernel, queues: Queues) -> list[web.RouteDef]:
    async def stream_deliveries(request: web.Request) -> web.StreamResponse:
        name, most_unsettled = path_name(request), Query(request, "max").count("max", 1)
        if kernel.draining:
            raise Draining
        await queues.subscriptions.status(name)
        tether, stream = Tether(kernel, queues, name), EventStream(request)
        async with stream, tether.holding():
            while tether.unsettled or not kernel.draining:
                try:
                    for delivery in await tether.take(most_unsettled, WAIT_SECONDS):
                        await stream.send(orjson.dumps(delivery.view()), event="delivery")
                except BackendUnavailable:
                    await asyncio.sleep(OUTAGE_PAUSE_SECONDS)
        return stream.response

    return [web.get(f"/v1/subscriptions/{NAME}/stream", stream_deliveries, allow_head=False)]
