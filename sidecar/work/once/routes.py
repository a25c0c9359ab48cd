"""/v1/once"""

from aiohttp import web

from sidecar.api.http.replies import json_reply, page_by_name
from sidecar.api.http.requests import NAME, Query, path_name, read_model, receipt
from sidecar.core.formats.times import format_time
from sidecar.work.once.models import Claim, Done, OpenState, Release
from sidecar.work.once.service import OnceService


def once_routes(service: OnceService) -> list[web.RouteDef]:
    async def claim(request: web.Request) -> web.Response:
        answer = await service.claim(path_name(request), await read_model(request, Claim), receipt(request))
        return json_reply({"token": answer["token"], "expires_at": format_time(answer["expires_at"])})

    async def done(request: web.Request) -> web.Response:
        return json_reply(await service.finish(path_name(request), await read_model(request, Done), receipt(request)))

    async def release(request: web.Request) -> web.Response:
        body = await read_model(request, Release)
        return json_reply({"released": await service.release(path_name(request), str(body.token), receipt(request))})

    async def show(request: web.Request) -> web.Response:
        Query(request)
        return json_reply((await service.show(path_name(request))).view())

    async def index(request: web.Request) -> web.Response:
        query = Query(request, "state", "cursor", "limit")
        states, last = await service.page(query.get("state", OpenState.parse), query.after_name(), query.limit())
        return page_by_name("once", [state.view() for state in states], last)

    return [
        web.get("/v1/once", index),
        web.post(f"/v1/once/{NAME}", claim),
        web.post(f"/v1/once/{NAME}/done", done),
        web.post(f"/v1/once/{NAME}/release", release),
        web.get(f"/v1/once/{NAME}", show),
    ]
