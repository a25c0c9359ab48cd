"""/v1/budgets"""

from aiohttp import web

from sidecar.api.http.replies import json_reply, page_by_name
from sidecar.api.http.requests import NAME, NoFields, Query, path_name, read_model, receipt
from sidecar.messaging.budgets.models import BudgetSettings, Pause, Settle, Take
from sidecar.messaging.budgets.service import BudgetService


def budget_routes(service: BudgetService) -> list[web.RouteDef]:
    async def put(request: web.Request) -> web.Response:
        state, is_new = await service.put(
            path_name(request), await read_model(request, BudgetSettings), receipt(request)
        )
        return json_reply(state.view(), 201 if is_new else 200)

    async def take(request: web.Request) -> web.Response:
        return json_reply(await service.take(path_name(request), await read_model(request, Take), receipt(request)))

    async def settle(request: web.Request) -> web.Response:
        return json_reply(await service.settle(path_name(request), await read_model(request, Settle), receipt(request)))

    async def pause(request: web.Request) -> web.Response:
        body = await read_model(request, Pause)
        return json_reply((await service.pause(path_name(request), body.duration, receipt(request))).view())

    async def resume(request: web.Request) -> web.Response:
        await read_model(request, NoFields)
        return json_reply((await service.pause(path_name(request), None, receipt(request))).view())

    async def show(request: web.Request) -> web.Response:
        Query(request)
        return json_reply((await service.show(path_name(request))).view())

    async def index(request: web.Request) -> web.Response:
        query = Query(request, "cursor", "limit")
        states, last = await service.page(query.after_name(), query.limit())
        return page_by_name("budgets", [state.view() for state in states], last)

    async def delete(request: web.Request) -> web.Response:
        Query(request)
        await service.delete(path_name(request), receipt(request))
        return json_reply({"deleted": True})

    return [
        web.get("/v1/budgets", index),
        web.post(f"/v1/budgets/{NAME}/take", take),
        web.post(f"/v1/budgets/{NAME}/settle", settle),
        web.post(f"/v1/budgets/{NAME}/pause", pause),
        web.post(f"/v1/budgets/{NAME}/resume", resume),
        web.put(f"/v1/budgets/{NAME}", put),
        web.get(f"/v1/budgets/{NAME}", show),
        web.delete(f"/v1/budgets/{NAME}", delete),
    ]
