"""/ui and /v1/changes"""

from contextlib import aclosing
from functools import partial

import orjson
from aiohttp import web

from sidecar.api.http.requests import Query
from sidecar.api.http.sse import EventStream
from sidecar.core.errors import Draining, NotFound
from sidecar.core.formats.names import shown
from sidecar.core.kernel import Kernel
from sidecar.messaging.budgets.service import BudgetService
from sidecar.ops.presence.service import Presence
from sidecar.ops.ui import unaudited
from sidecar.ops.ui.assets import assets
from sidecar.ops.ui.changes import Changes

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
}


def ui_routes(kernel: Kernel, budgets: BudgetService, presence: Presence) -> list[web.RouteDef]:
    changes = Changes(kernel, partial(unaudited.look, budgets, presence))

    async def follow(request: web.Request) -> web.StreamResponse:
        Query(request)
        if kernel.draining:
            raise Draining
        stream = EventStream(request)
        async with stream, aclosing(changes.follow()) as messages:
            async for event, data in messages:
                await stream.send(orjson.dumps(data), event)
        return stream.response

    return [
        web.get("/ui", _serve_file),
        web.get("/ui/{file:.*}", _serve_file),
        web.get("/v1/changes", follow, allow_head=False),
    ]


async def _serve_file(request: web.Request) -> web.Response:
    name = request.match_info.get("file")
    if name in ("", "index.html"):
        # The page's links are relative to /ui, so that it also works under a proxy's path prefix.
        return web.Response(status=307, headers={"Location": "../ui"})
    asset = assets().get(name or "index.html")
    if asset is None:
        raise NotFound(f"The dashboard has no file {shown(name or '')}.")
    headers = {**_HEADERS, "ETag": asset.etag}
    if request.headers.get("If-None-Match") == asset.etag:
        return web.Response(status=304, headers=headers)
    return web.Response(body=asset.body, content_type=asset.content_type, charset="utf-8", headers=headers)
