"""/v1/events"""

from aiohttp import web

from sidecar.api.http.feed import resumed_at, serve_feed
from sidecar.api.http.replies import json_reply
from sidecar.api.http.requests import Query, checked, idempotency_key, parse_cursor, read_bytes
from sidecar.core.errors import InvalidRequest
from sidecar.core.formats.documents import as_batch, is_array, read_document
from sidecar.core.formats.names import check_name
from sidecar.core.formats.patterns import MOST_PATTERNS, Patterns, check_pattern
from sidecar.core.formats.traceparents import traceparent_in
from sidecar.core.kernel import Kernel
from sidecar.core.log.entries import format_sequence
from sidecar.core.namespace import random_id
from sidecar.messaging.events.binary_mode import is_binary_mode, parse_binary_event
from sidecar.messaging.events.feed import LogFeed
from sidecar.messaging.events.models import Event, parse_event, parse_events
from sidecar.messaging.events.service import EventService


def event_routes(kernel: Kernel, service: EventService) -> list[web.RouteDef]:
    async def publish(request: web.Request) -> web.Response:
        Query(request)
        events, is_batch = await _read_events(request)
        _fill_from_headers(request, events, is_batch)
        receipts = [
            {"id": it.id, "sequence": format_sequence(it.sequence), "duplicate": it.duplicate}
            for it in await service.publish(events)
        ]
        return json_reply({"events": receipts} if is_batch else receipts[0], 202)

    async def read(request: web.Request) -> web.StreamResponse:
        query = Query(request, "types", "run", "after", "cursor", "limit", "wait")
        types = query.items("types", check_pattern) or [">"]
        if len(types) > MOST_PATTERNS:
            raise InvalidRequest(f"The query parameter 'types' may have {MOST_PATTERNS} patterns, not {len(types)}.")
        feed = LogFeed(kernel, Patterns(types), query.name("run"))
        limit, wait = query.limit(), query.wait()
        await feed.open(_start(request, query))
        return await serve_feed(request, feed, "events", limit, wait)

    return [web.post("/v1/events", publish), web.get("/v1/events", read, allow_head=False)]


async def _read_events(request: web.Request) -> tuple[list[Event], bool]:
    body = await read_bytes(request)
    if is_binary_mode(request.headers):
        return [parse_binary_event(request.headers, body)], False
    document = read_document(body)
    if is_array(document):
        return parse_events(as_batch(document), "events"), True
    return [parse_event(document)], False


def _fill_from_headers(request: web.Request, events: list[Event], is_batch: bool) -> None:
    key = idempotency_key(request)
    traceparent = traceparent_in(request.headers)
    for index, event in enumerate(events):
        if "id" not in event.attributes:
            if key and is_batch:
                event.attributes["id"] = checked(
                    "The Idempotency-Key header with an index", check_name, f"{key}-{index}"
                )
            else:
                event.attributes["id"] = key or random_id()
        if traceparent:
            event.attributes.setdefault("traceparent", traceparent)


def _start(request: web.Request, query: Query) -> int | None:
    if (resumed := resumed_at(request, parse_cursor)) is not None:
        return resumed
    after = query.get("after", str.strip)
    if after and after.lower() == "now":
        return None
    return query.get("after", parse_cursor) or query.cursor()
