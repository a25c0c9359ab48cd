"""/v1/subscriptions"""

from aiohttp import web

from sidecar.api.http.replies import json_reply, page_by_name
from sidecar.api.http.requests import NAME, NoFields, Query, path_name, read_model, receipt
from sidecar.messaging.queues.models import Status, Subscription, SubscriptionSettings
from sidecar.messaging.queues.subscriptions import SubscriptionService


def subscription_routes(service: SubscriptionService) -> list[web.RouteDef]:
    async def put(request: web.Request) -> web.Response:
        name, settings = path_name(request), await read_model(request, SubscriptionSettings)
        subscription, is_new = await service.put(name, settings, receipt(request))
        return json_reply({"name": name, **subscription.settings}, 201 if is_new else 200)

    async def show(request: web.Request) -> web.Response:
        Query(request)
        return json_reply(_view(await service.status(path_name(request))))

    async def index(request: web.Request) -> web.Response:
        query = Query(request, "cursor", "limit")
        statuses, last = await service.page(query.after_name(), query.limit())
        return page_by_name("subscriptions", list(map(_view, statuses)), last)

    async def pause_or_resume(request: web.Request) -> web.Response:
        await read_model(request, NoFields)
        paused = request.match_info["verb"] == "pause"
        return json_reply(_view(await service.pause(path_name(request), paused, receipt(request))))

    async def delete(request: web.Request) -> web.Response:
        Query(request)
        await service.delete(path_name(request), receipt(request))
        return json_reply({"deleted": True})

    return [
        web.get("/v1/subscriptions", index),
        web.put(f"/v1/subscriptions/{NAME}", put),
        web.get(f"/v1/subscriptions/{NAME}", show),
        web.delete(f"/v1/subscriptions/{NAME}", delete),
        web.post(f"/v1/subscriptions/{NAME}/{{verb:pause|resume}}", pause_or_resume),
    ]


def _view(status: Status) -> dict[str, object]:
    subscription = Subscription(status.name, status.text)
    return {
        "name": status.name,
        **subscription.settings,
        "backlog": status.backlog,
        "in_flight": status.in_flight,
        "parked": status.parked,
        "dead": status.dead,
        "oldest_age": status.oldest_age_ms / 1000,
        "paused": subscription.record.paused,
        "backfilling": status.backfilling,
        "held_by": status.held_by,
        "breaker_state": status.breaker_state,
    }
