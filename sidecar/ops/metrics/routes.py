"""/metrics and /v1/signals"""

import msgspec
from aiohttp import web

from sidecar.api.http.probes import Check
from sidecar.api.http.replies import json_reply
from sidecar.api.http.requests import NAME, Query, path_name
from sidecar.core.formats.durations import parse_duration
from sidecar.core.formats.times import format_time
from sidecar.ops.metrics.service import MetricService
from sidecar.ops.metrics.window import LONGEST_MINUTES

_USUAL_WINDOW_SECONDS = 15 * 60
_PROMETHEUS = {"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}


def scrape_route(service: MetricService, ready: Check) -> web.RouteDef:
    async def scrape(request: web.Request) -> web.Response:
        return web.Response(body=await service.scrape(ready() is None), headers=_PROMETHEUS)

    return web.get("/metrics", scrape)


def signal_routes(service: MetricService) -> list[web.RouteDef]:
    async def signals(request: web.Request) -> web.Response:
        seconds = Query(request, "window").get("window", _parse_window) or _USUAL_WINDOW_SECONDS
        return json_reply(msgspec.to_builtins(await service.signals(seconds)))

    async def backlog(request: web.Request) -> web.Response:
        Query(request)
        samples = await service.window.backlog(path_name(request))
        return json_reply({"samples": [{"time": format_time(at), "backlog": count} for at, count in samples]})

    return [web.get("/v1/signals", signals), web.get(f"/v1/signals/backlog/{NAME}", backlog)]


def _parse_window(text: str) -> float:
    seconds = parse_duration(text)
    if not 0 < seconds <= LONGEST_MINUTES * 60:
        raise ValueError(f"must be more than 0 and at most {LONGEST_MINUTES}m")
    return seconds
