"""Liveness, start-up and readiness."""

from collections.abc import Callable

from aiohttp import web

from sidecar.api.http.replies import json_reply

# Returns why not, or None.
Check = Callable[[], str | None]


def probe_routes(started: Check, ready: Check) -> list[web.RouteDef]:
    def probe(path: str, word: str, check: Check) -> web.RouteDef:
        async def answer(request: web.Request) -> web.Response:
            if reason := check():
                reply = json_reply({word: False, "reason": reason}, 503)
                reply.headers["Retry-After"] = "1"
                return reply
            return json_reply({word: True})

        return web.get(path, answer)

    return [
        probe("/livez", "live", lambda: None),
        probe("/startupz", "started", started),
        probe("/readyz", "ready", ready),
    ]
