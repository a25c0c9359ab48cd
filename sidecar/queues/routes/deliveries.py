"""Taking deliveries by long poll, settling them, and seeing who holds what."""

from typing import Any

import msgspec
import orjson
from aiohttp import web
from msgspec import Raw

from sidecar.core.entries import format_sequence
from sidecar.errors import BackendUnavailable, Draining, InvalidRequest, NotFound, SidecarError
from sidecar.formats.documents import NULL, Fields, as_batch, as_object
from sidecar.formats.times import format_time
from sidecar.http.replies import json_reply
from sidecar.http.requests import NAME, NoFields, Query, path_name, read_json, read_model, receipt
from sidecar.queues.dispatching import Dispatcher
from sidecar.queues.models import Claim, Extend, Nack
from sidecar.queues.settling import Settler


def delivery_routes(dispatcher: Dispatcher, settler: Settler) -> list[web.RouteDef]:
    async def take(request: web.Request) -> web.Response:
        query = Query(request, "wait", "max")
        await read_model(request, NoFields)
        deliveries = await dispatcher.next(path_name(request), query.count("max", 1), query.wait(), receipt(request))
        return json_reply({"deliveries": [delivery.view() for delivery in deliveries]})

    async def take_after_ack(name: str | None, count: int, wait: float, key: str | None) -> list[dict[str, object]]:
        try:
            deliveries = await dispatcher.next(name, count, wait, key and f"{key}.next") if name else []
        except (BackendUnavailable, Draining, NotFound):
            return []  # the ack stands, and the caller's next `next` will say what is wrong
        return [delivery.view() for delivery in deliveries]

    async def ack(request: web.Request) -> web.Response:
        query = Query(request, "next", "max")
        count, wait, key = query.count("max", 1), query.wait("next"), receipt(request)
        reply = await settler.ack(request.match_info["name"], as_object(await read_json(request)), key)
        name = reply.pop("subscription")
        if request.query.get("next"):
            reply["deliveries"] = await take_after_ack(name, count, wait, key)
        return json_reply(reply)

    async def ack_all(request: web.Request) -> web.Response:
        query = Query(request, "next", "max", "subscription")
        name, count, wait, key = query.name("subscription"), query.count("max", 1), query.wait("next"), receipt(request)
        if request.query.get("next") and not name:
            raise InvalidRequest("With 'next', name the subscription to take from: &subscription=NAME.")
        acks = [_read_ack(settler, index, item) for index, item in enumerate(as_batch(await read_json(request)))]
        reply: dict[str, Any] = {"acks": await settler.ack_all(acks, key)}
        for answer in reply["acks"]:
            answer.pop("subscription", None)
        if request.query.get("next"):
            reply["deliveries"] = await take_after_ack(name, count, wait, key)
        return json_reply(reply)

    async def nack(request: web.Request) -> web.Response:
        Query(request)
        return json_reply(
            await settler.nack(request.match_info["name"], await read_model(request, Nack), receipt(request))
        )

    async def extend(request: web.Request) -> web.Response:
        Query(request)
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


def _read_ack(settler: Settler, index: int, item: Raw) -> tuple[str, Fields]:
    try:
        fields = as_object(item, "An ack")
        delivery_id = msgspec.json.decode(fields.pop("id", NULL), type=str)
        settler.check_ack(fields)
    except msgspec.DecodeError:
        raise InvalidRequest(f"acks[{index}]: An ack needs the delivery's 'id', as text.", index=index) from None
    except SidecarError as error:
        raise type(error)(f"acks[{index}]: {error.detail}", index=index) from None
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
