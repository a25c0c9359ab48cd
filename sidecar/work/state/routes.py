"""/v1/state and /v1/spaces"""

import asyncio

from aiohttp import web

from sidecar.api.http.replies import json_reply, page_by_name, rendered_reply
from sidecar.api.http.requests import (
    NAME,
    Query,
    checked,
    parse_cursor,
    parse_flag,
    path_name,
    read_json,
    read_model,
    receipt,
)
from sidecar.core.errors import InvalidRequest, NotFound
from sidecar.core.formats.durations import parse_duration
from sidecar.core.formats.names import check_name, shown
from sidecar.work.state.models import Position, SpaceSettings
from sidecar.work.state.service import StateService
from sidecar.work.state.writes import parse_delete, parse_patch, parse_put

_KEY = f"/v1/state/{NAME}/{{key:[^/]+}}"
_PARSERS = {"PUT": parse_put, "PATCH": parse_patch, "DELETE": parse_delete}


def state_routes(service: StateService) -> list[web.RouteDef]:
    async def read(request: web.Request) -> web.Response:
        space, key, query = path_name(request), _key(request), Query(request, "max_staleness", "at")
        at, max_staleness = query.get("at", _parse_revision), query.get("max_staleness", parse_duration)
        body = await (service.read(space, key, max_staleness) if at is None else service.read_at(space, key, at))
        if body is None:
            when = "" if at is None else f" at revision {at}"
            raise NotFound(f"There is no key {shown(key)} in the space {shown(space)}{when}.")
        return rendered_reply(body)

    async def write(request: web.Request) -> web.Response:
        expected = Query(request, "if_revision").get("if_revision", _parse_revision)
        change = _PARSERS[request.method](path_name(request), _key(request), await read_json(request))
        if expected is not None:
            if change.if_revision not in (None, expected):
                raise InvalidRequest("'if_revision' is in both the query and the body, and they differ.")
            change.if_revision = expected
        return json_reply({"revision": await service.write(change, receipt(request))})

    async def index(request: web.Request) -> web.Response:
        query = Query(request, "prefix", "limit", "cursor", "at")
        # The cursor holds the revision, so that all pages are of one moment.
        at, after = query.get("cursor", _parse_page_cursor) or (query.get("at", Position.parse), None)
        items, at, last = await service.page(path_name(request), query.prefix(), at, after, query.limit())
        cursor = last and f"{at}.{last.encode().hex()}"
        return json_reply({"items": [item.item_view() for item in items], "revision": at.revision, "cursor": cursor})

    async def history(request: web.Request) -> web.Response:
        query = Query(request, "limit", "cursor")
        page = await service.history(
            path_name(request), _key(request), query.get("cursor", parse_cursor), query.limit()
        )
        return json_reply(
            {"changes": [it.change_view() for it in page.changes], "cursor": page.next and str(page.next)}
        )

    async def put_space(request: web.Request) -> web.Response:
        view, is_new = await service.put_space(
            path_name(request), await read_model(request, SpaceSettings), receipt(request)
        )
        return json_reply(view, 201 if is_new else 200)

    async def show_space(request: web.Request) -> web.Response:
        Query(request)
        return json_reply(await service.show_space(path_name(request)))

    async def list_spaces(request: web.Request) -> web.Response:
        query = Query(request, "all", "cursor", "limit")
        names, last = await service.space_names(query.after_name(), query.limit(), bool(query.get("all", parse_flag)))
        return page_by_name("spaces", await asyncio.gather(*map(service.show_space, names)), last)

    return [
        web.get(_KEY, read),
        *(web.route(method, _KEY, write) for method in _PARSERS),
        web.get(f"{_KEY}/history", history),
        web.get(f"/v1/state/{NAME}", index),
        web.get("/v1/spaces", list_spaces),
        web.put(f"/v1/spaces/{NAME}", put_space),
        web.get(f"/v1/spaces/{NAME}", show_space),
    ]


def _key(request: web.Request) -> str:
    return checked("The key in the path", check_name, request.match_info["key"])


def _parse_revision(text: str) -> int:
    return Position.parse(text).revision


def _parse_page_cursor(text: str) -> tuple[Position | None, str | None]:
    position, _, key = text.partition(".")
    try:
        return Position.parse(position), check_name(bytes.fromhex(key).decode())
    except ValueError:
        raise ValueError(f"{shown(text)} is not a cursor from an earlier reply") from None
