"""/v1/audit"""

import msgspec
import orjson
from aiohttp import web

from sidecar.api.http.feed import resumed_at, serve_feed
from sidecar.api.http.replies import json_reply
from sidecar.api.http.requests import Query, parse_cursor
from sidecar.ops.audit.models import check_hash
from sidecar.ops.audit.segments import FIELDS
from sidecar.ops.audit.service import AuditService


def audit_routes(service: AuditService) -> list[web.RouteDef]:
    async def read(request: web.Request) -> web.StreamResponse:
        query = Query(request, *FIELDS, "after", "cursor", "limit", "wait")
        # The later one wins, so that a client can add the cursor to the query that it began with.
        after = max(query.get("after", parse_cursor) or 0, query.cursor())
        if (resumed := resumed_at(request, parse_cursor)) is not None:
            after = resumed
        return await serve_feed(request, service.feed(_filters(query), after), "records", query.limit(), query.wait())

    async def latest(request: web.Request) -> web.Response:
        query = Query(request, *FIELDS, "cursor", "limit")
        records, last = await service.latest(_filters(query), query.cursor(), query.limit())
        return json_reply({"records": list(map(orjson.Fragment, records)), "cursor": last and str(last)})

    async def verify(request: web.Request) -> web.Response:
        verdict = await service.verify(Query(request, "head").get("head", check_hash))
        return json_reply(msgspec.to_builtins(verdict))

    return [
        web.get("/v1/audit", read, allow_head=False),
        web.get("/v1/audit/latest", latest, allow_head=False),
        web.get("/v1/audit/verify", verify, allow_head=False),
    ]


def _filters(query: Query) -> dict[str, str]:
    return {field: value for field in FIELDS if (value := query.name(field))}
