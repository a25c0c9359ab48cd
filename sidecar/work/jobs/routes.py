"""/v1/jobs"""

from aiohttp import web

from sidecar.api.http.replies import json_reply
from sidecar.api.http.requests import NAME, Query, checked, parse_flag, path_name, read_model, receipt
from sidecar.core.formats.names import check_name
from sidecar.core.formats.traceparents import traceparent_in
from sidecar.work.jobs.models import JobRequest, Phase
from sidecar.work.jobs.service import JobService


def job_routes(service: JobService) -> list[web.RouteDef]:
    async def register(request: web.Request) -> web.Response:
        body = await read_model(request, JobRequest)
        registered = await service.register(body, traceparent_in(request.headers), receipt(request))
        return json_reply(registered.job.whole_view(), 201 if registered.is_new else 200)

    async def show(request: web.Request) -> web.Response:
        job_id = checked("The id in the path", check_name, request.match_info["id"])
        job = await service.show(path_name(request), job_id, Query(request, "wait").wait())
        return json_reply(job.whole_view())

    async def index(request: web.Request) -> web.Response:
        query = Query(request, "provider", "state", "run", "newest_first", "cursor", "limit")
        page = await service.page(
            query.name("provider"),
            query.get("state", Phase.parse),
            query.name("run"),
            query.cursor(),
            query.limit(),
            bool(query.get("newest_first", parse_flag)),
        )
        return json_reply({"jobs": [job.view() for job in page.jobs], "cursor": page.cursor and str(page.cursor)})

    return [web.post("/v1/jobs", register), web.get("/v1/jobs", index), web.get(f"/v1/jobs/{NAME}/{{id:.+}}", show)]
