"""/v1/schemas"""

import orjson
from aiohttp import web

from sidecar.api.http.replies import json_reply, page_by_name
from sidecar.api.http.requests import Query, checked, read_bytes, receipt
from sidecar.core.errors import InvalidRequest
from sidecar.core.formats.documents import read_document
from sidecar.core.formats.patterns import check_own_type
from sidecar.messaging.schemas.models import parse_name, summary
from sidecar.messaging.schemas.service import SchemaService
from sidecar.messaging.schemas.versions import Version, parse_version

_TYPE = "/v1/schemas/{type:[^/]+}"
_VERSION = _TYPE + "/{version:[^/]+}"


def schema_routes(service: SchemaService) -> list[web.RouteDef]:
    async def put(request: web.Request) -> web.Response:
        Query(request)
        schema_type, version, body = _type(request), _version(request), await read_bytes(request)
        # Elsewhere an empty body is {}. Here that slip could never be taken back.
        if not body.strip():
            raise InvalidRequest("The body must be the JSON Schema. Send {} for one that accepts anything.")
        result = await service.put(schema_type, version, bytes(read_document(body)), receipt(request))
        return json_reply(summary(schema_type, version, result.created_ms), 201 if result.outcome == "created" else 200)

    async def show(request: web.Request) -> web.Response:
        Query(request)
        schema = await service.show(_type(request), _version(request))
        return json_reply({**schema.view(), "schema": orjson.Fragment(schema.document)})

    async def index(request: web.Request) -> web.Response:
        query = Query(request, "cursor", "limit")
        only_type = _type(request) if "type" in request.match_info else None
        found, last = await service.page(only_type, _after(query), query.limit())
        return page_by_name("schemas", [{**it.view(), "default": is_default} for it, is_default in found], last)

    return [web.get("/v1/schemas", index), web.get(_TYPE, index), web.put(_VERSION, put), web.get(_VERSION, show)]


def _type(request: web.Request) -> str:
    return checked("The type in the path", check_own_type, request.match_info["type"])


def _version(request: web.Request) -> Version:
    return checked("The version in the path", parse_version, request.match_info["version"])


def _after(query: Query) -> tuple[str, Version] | None:
    name = query.after_name()
    try:
        return parse_name(name) if name else None
    except ValueError:
        raise InvalidRequest("The query parameter 'cursor' is not a cursor from an earlier reply.") from None
