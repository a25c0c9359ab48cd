"""/v1/runs and /v1/approvals"""

from aiohttp import web

from sidecar.api.http.replies import json_reply
from sidecar.api.http.requests import (
    NAME,
    NoFields,
    Query,
    checked,
    idempotency_key,
    parse_flag,
    path_name,
    read_model,
    receipt,
)
from sidecar.core.errors import InvalidRequest
from sidecar.core.formats.names import check_name
from sidecar.core.formats.traceparents import traceparent_in
from sidecar.core.namespace import random_id
from sidecar.work.runs.models import Phase, Resolution, RunRequest
from sidecar.work.runs.service import RunService
from sidecar.work.runs.views import approval_view, run_summary

_TASK = f"/v1/runs/{NAME}/tasks/{{task:[^/]+}}"


def run_routes(service: RunService) -> list[web.RouteDef]:
    async def submit(request: web.Request) -> web.Response:
        wait = Query(request, "wait").wait()
        body = await read_model(request, RunRequest, "wait")
        if not body.tasks:
            raise InvalidRequest("'tasks': a run needs at least one task.")
        run_id = str(body.id or idempotency_key(request) or random_id())
        key = receipt(request)
        is_new = await service.submit(run_id, body, traceparent_in(request.headers), key and f"{key}.{run_id}")
        return json_reply(await service.show(run_id, wait), 201 if is_new else 200)

    async def show(request: web.Request) -> web.Response:
        query = Query(request, "wait", "tasks", "results")
        with_tasks, with_results = (query.get(name, parse_flag) is not False for name in ("tasks", "results"))
        return json_reply(await service.show(path_name(request), query.wait(), with_tasks, with_results))

    async def index(request: web.Request) -> web.Response:
        query = Query(request, "state", "stalled", "cursor", "limit")
        state, stalled = query.get("state", Phase.parse), query.get("stalled", parse_flag)
        runs, cursor = await service.page(state, stalled, query.cursor(), query.limit())
        return json_reply({"runs": list(map(run_summary, runs)), "cursor": str(cursor) if cursor else None})

    async def approvals(request: web.Request) -> web.Response:
        query = Query(request, "cursor", "limit")
        page = await service.approvals(query.cursor(), query.limit())
        views = list(map(approval_view, page.approvals))
        return json_reply({"approvals": views, "cursor": page.cursor and str(page.cursor)})

    async def cancel_or_retry(request: web.Request) -> web.Response:
        await read_model(request, NoFields)
        change = service.cancel if request.match_info["verb"] == "cancel" else service.retry
        await change(path_name(request), receipt(request))
        return json_reply(await service.show(path_name(request), 0))

    async def resolve(request: web.Request) -> web.Response:
        run_id, task = path_name(request), _task_name(request)
        await service.resolve(run_id, task, await read_model(request, Resolution), receipt(request))
        return json_reply(await service.show_task(run_id, task))

    async def show_task(request: web.Request) -> web.Response:
        Query(request)
        return json_reply(await service.show_task(path_name(request), _task_name(request)))

    return [
        web.post("/v1/runs", submit),
        web.get("/v1/runs", index),
        web.get(f"/v1/runs/{NAME}", show),
        web.post(f"/v1/runs/{NAME}/{{verb:cancel|retry}}", cancel_or_retry),
        web.get(_TASK, show_task),
        web.post(f"{_TASK}/resolve", resolve),
        web.get("/v1/approvals", approvals),
    ]


def _task_name(request: web.Request) -> str:
    return checked("The task's name in the path", check_name, request.match_info["task"])
