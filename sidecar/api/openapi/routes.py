"""/openapi.json"""

from functools import cache

import orjson
from aiohttp import web

from sidecar.api.http.replies import rendered_reply


def openapi_route() -> web.RouteDef:
    async def describe(request: web.Request) -> web.Response:
        return rendered_reply(_rendered())

    return web.get("/openapi.json", describe)


@cache
def _rendered() -> bytes:
    # Most sidecars are never asked, and should not pay for it at start-up or in memory.
    from sidecar.api.openapi.document import build_document

    return orjson.dumps(build_document(), option=orjson.OPT_APPEND_NEWLINE)
