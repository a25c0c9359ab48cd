"""/v1/agents"""

from itertools import groupby

import msgspec
from aiohttp import web

from sidecar.api.http.replies import page_by_name
from sidecar.api.http.requests import Query
from sidecar.core.formats.times import format_time
from sidecar.ops.presence.service import Instance, Presence


def agent_routes(presence: Presence) -> list[web.RouteDef]:
    async def index(request: web.Request) -> web.Response:
        query = Query(request, "cursor", "limit")
        after, limit = query.after_name(), query.limit()
        found = sorted((it for it in await presence.instances() if it.agent > after), key=lambda it: (it.agent, it.id))
        agents = [(name, list(map(_view, group))) for name, group in groupby(found, lambda it: it.agent)]
        last = agents[limit - 1][0] if len(agents) > limit else None
        return page_by_name("agents", [{"name": name, "instances": views} for name, views in agents[:limit]], last)

    return [web.get("/v1/agents", index)]


def _view(instance: Instance) -> dict[str, object]:
    times = {"started_at": format_time(instance.started_at), "seen_at": format_time(instance.seen_at)}
    return msgspec.structs.asdict(instance) | times
