"""JSON and problem replies."""

import math
from http import HTTPStatus

import orjson
from aiohttp import web

from sidecar.core.errors import SidecarError

_JSON = {"Content-Type": "application/json"}


def json_reply(body: object, status: int = 200) -> web.Response:
    return rendered_reply(orjson.dumps(body, option=orjson.OPT_APPEND_NEWLINE), status)


def rendered_reply(document: bytes, status: int = 200) -> web.Response:
    return web.Response(body=document, status=status, headers=_JSON)


def page_by_name(plural: str, items: list[dict[str, object]], last: str | None) -> web.Response:
    return json_reply({plural: items, "cursor": last and last.encode().hex()})


def problem_reply(error: SidecarError) -> web.Response:
    reply = json_reply(
        {"type": "about:blank", "title": HTTPStatus(error.status).phrase, **error.problem()}, error.status
    )
    reply.content_type = "application/problem+json"
    if error.retry_after is not None:
        reply.headers["Retry-After"] = str(max(1, math.ceil(error.retry_after)))
    if error.status == HTTPStatus.UNAUTHORIZED:
        reply.headers["WWW-Authenticate"] = "Bearer"
    return reply
