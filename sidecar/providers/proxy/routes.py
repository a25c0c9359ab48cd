"""/v1/proxy"""

from aiohttp import web

from sidecar.api.http.app import GUARD
from sidecar.api.http.guards import PROXY_PREFIX
from sidecar.api.http.requests import NAME
from sidecar.providers.proxy.service import ProxyService


def proxy_routes(service: ProxyService) -> list[web.RouteDef]:
    async def forward(request: web.Request) -> web.StreamResponse:
        # The router's own copy of the rest is decoded.
        path = "/" + "/".join(request.rel_url.raw_path.split("/")[4:])
        return await service.forward(request.match_info["name"], path, request, request.app[GUARD].is_token)

    return [web.route("*", PROXY_PREFIX + NAME + rest, forward) for rest in ("", r"/{path:[\s\S]*}")]
