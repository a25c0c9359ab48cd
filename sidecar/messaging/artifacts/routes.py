"""/v1/artifacts"""

import logging

from aiohttp import web
from aiohttp.http import HttpProcessingError

from sidecar.api.http.replies import json_reply
from sidecar.api.http.requests import Query, receipt
from sidecar.core.errors import InvalidRequest, SidecarError
from sidecar.messaging.artifacts.service import ArtifactService

log = logging.getLogger(__name__)

# Whatever the bytes are, a browser must not run them as one of the sidecar's own pages.
_HEADERS = {
    "Content-Type": "application/octet-stream",
    "Content-Disposition": "attachment",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def artifact_routes(service: ArtifactService) -> list[web.RouteDef]:
    async def upload(request: web.Request) -> web.Response:
        Query(request)
        try:
            answer = await service.upload(request.content.readany, request.content_length or 0, receipt(request))
        except (web.RequestPayloadError, HttpProcessingError):
            raise InvalidRequest("The body cannot be read as its Content-Encoding or Transfer-Encoding says.") from None
        return json_reply(answer, 201)

    async def download(request: web.Request) -> web.StreamResponse:
        stored = await service.open(request.match_info["sha"], Query(request, "token").get("token", str) or "")
        response = web.StreamResponse(headers=_HEADERS | {"ETag": f'"{stored.name}"'})
        response.content_length = stored.size
        await response.prepare(request)
        try:
            if request.method != "HEAD":
                async for chunk in service.read(stored):
                    await response.write(chunk)
        except SidecarError as error:
            # Too late for a status. Ending short of the Content-Length is an error to every client.
            log.warning("download broken off", extra={"artifact": stored.name, "reason": error.detail})
            response.force_close()
        return response

    return [web.post("/v1/artifacts", upload), web.get("/v1/artifacts/{sha}", download)]
