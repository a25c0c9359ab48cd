"""Taking deliveries by long poll, settling them, and seeing who holds what."""

from typing import Any, NamedTuple

import msgspec
import orjson
from aiohttp import web
from msgspec import Raw

from sidecar.api.http.replies import json_reply
from sidecar.api.http.requests import NAME, NoFields, Query, parse_wait, path_name, read_json, read_model, receipt
from sidecar.core.errors import BackendUnavailable, Draining, InvalidRequest, NotFound, SidecarError
from sidecar.core.formats.documents import NULL, Fields, as_batch, as_object
from sidecar.core.formats.fields import Timeout
from sidecar.core.formats.times import format_time
from sidecar.core.log.entries import format_sequence
from sidecar.messaging.queues.dispatching import Ask, Dispatcher
from sidecar.messaging.queues.models import Claim, Extend, Nack
from sidecar.messaging.queues.settling import Settler


class _Then(NamedTuple):
    """What an ack asks to take next."""

    wait: float
    most: int
    ttl: float | None
    receipt: str | None


def delivery_routes(dispatcher: Dispatcher, settler: Settler) -> list[web.RouteDef]:
    async def take(request: web.Request) -> web.Response:
        query = Query(request, "wait", "max", "ttl")
        await read_model(request, NoFields, "wait", "max", "ttl")
        ask = Ask(path_name(request), query.count("max", 1), receipt(request), query.get("ttl", Timeout.parse))
        return json_reply({"deliveries": [delivery.view() for delivery in await dispatcher.next(ask, query.wait())]})

    async def take_after_ack(name: str, then: _Then) -> list[dict[str, object]]:
        try:
            deliveries = await dispatcher.next(Ask(name, then.most, then.receipt, then.ttl), then.wait)
        except (BackendUnavailable, Draining, NotFound):
            return []  # the ack stands, and the caller's next `next` will say what is wrong
        return [delivery.view() for delivery in deliveries]

    async def ack(request: web.Request) -> web.Response:
        key = receipt(request)
        then = _read_then(Query(request, "next", "max", "ttl"), key)
        reply = await settler.ack(request.match_info["name"], as_object(await read_json(request)), key)
        name = reply.pop("subscription")
        if then:
            reply["deliveries"] = await take_after_ack(name, then)
        return json_reply(reply)

    async def ack_all(request: web.Request) -> web.Response:
        query, key = Query(request, "next", "max", "ttl", "subscription"), receipt(request)
        name, then = query.name("subscription"), _read_then(query, key)
        if then and not name:
            raise InvalidRequest("With 'next', name the subscription to take from: &subscription=NAME.")
        acks = [_read_ack(settler, index, item) for index, item in enumerate(as_batch(await read_json(request)))]
        reply: dict[str, Any] = {"acks": await settler.ack_all(acks, key)}
        for answer in reply["acks"]:
            answer.pop("subscription", None)
        if then and name:
            reply["deliveries"] = await take_after_ack(name, then)
        return json_reply(reply)

    async def nack(request: web.Request) -> web.Response:
        return json_reply(
            await settler.nack(request.match_info["name"], await read_model(request, Nack), receipt(request))
        )

    async def extend(request: web.Request) -> web.Response:
        expires_at = await settler.extend(
            request.match_info["name"], await read_model(request, Extend), receipt(request)
        )
        return json_reply({"expires_at": format_time(expires_at)})

    async def index(request: web.Request) -> web.Response:
        query = Query(request, "subscription", "run", "cursor", "limit")
        claims, cursor = await dispatcher.claimed(
            query.name("subscription"), query.name("run"), query.cursor(), query.limit()
        )
        return json_reply({"deliveries": list(map(_view, claims)), "cursor": str(cursor) if cursor else None})

    return [
        web.post(f"/v1/subscriptions/{NAME}/next", take),
        web.post(f"/v1/deliveries/{NAME}/ack", ack),
        web.post(f"/v1/deliveries/{NAME}/nack", nack),
        web.post(f"/v1/deliveries/{NAME}/extend", extend),
        web.post("/v1/acks", ack_all),
        web.get("/v1/deliveries", index),
    ]


def _read_then(query: Query, key: str | None) -> _Then | None:
    wait, most, ttl = query.get("next", parse_wait), query.count("max", 1), query.get("ttl", Timeout.parse)
    return None if wait is None else _Then(wait, most, ttl, key and f"{key}.next")


def _read_ack(settler: Settler, index: int, item: Raw) -> tuple[str, Fields]:
    try:
        fields = as_object(item, "An ack")
        delivery_id = msgspec.json.decode(fields.pop("id", NULL), type=str)
        settler.check_ack(fields)
    except msgspec.DecodeError:
        raise InvalidRequest("An ack needs the delivery's 'id', as text.").about_item("acks", index) from None
    except SidecarError as error:
        raise error.about_item("acks", index) from None
    return delivery_id, fields


def _view(claim: Claim) -> dict[str, object]:
    head = claim.head
    return {
        "id": claim.id,
        "subscription": claim.subscription,
        "agent": claim.agent,
        "attempt": claim.attempt,
        "fence": claim.fence,
        "since": format_time(claim.since),
        "expires_at": format_time(claim.expires_at),
        "run": head.run,
        "event": {"id": head.id, "type": head.type, "subject": head.subject, "sequence": format_sequence(claim.origin)},
        "progress": claim.progress and orjson.Fragment(claim.progress),
    }
