"""/v1/dead"""

from aiohttp import web

from sidecar.api.http.replies import json_reply
from sidecar.api.http.requests import NAME, NoFields, Query, path_name, read_model, receipt
from sidecar.core.formats.times import format_time
from sidecar.messaging.queues.dead_letters import DeadLetters, event_of
from sidecar.messaging.queues.models import Letter, RetryAll


def dead_routes(service: DeadLetters) -> list[web.RouteDef]:
    async def index(request: web.Request) -> web.Response:
        query = Query(request, "subscription", "cursor", "limit")
        page = await service.page(query.name("subscription"), query.cursor(), query.limit())
        return json_reply(
            {"dead": list(map(_view, page.letters)), "cursor": page.letters[-1].id if page.more else None}
        )

    async def retry(request: web.Request) -> web.Response:
        await read_model(request, NoFields)
        await service.retry(path_name(request), receipt(request))
        return json_reply({"retried": 1})

    async def retry_all(request: web.Request) -> web.Response:
        body = await read_model(request, RetryAll)
        return json_reply({"retried": await service.retry_all(str(body.subscription), receipt(request))})

    async def drop(request: web.Request) -> web.Response:
        Query(request)
        await service.drop(path_name(request), receipt(request))
        return json_reply({"deleted": True})

    return [
        web.get("/v1/dead", index),
        web.post("/v1/dead/retry", retry_all),
        web.post(f"/v1/dead/{NAME}/retry", retry),
        web.delete(f"/v1/dead/{NAME}", drop),
    ]


def _view(letter: Letter) -> dict[str, object]:
    return {
        "id": letter.id,
        "subscription": letter.subscription,
        "event": event_of(letter),
        "attempts": letter.attempts,
        "error": letter.error,
        "died_at": format_time(letter.died_at),
    }
