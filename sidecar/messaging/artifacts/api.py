"""/v1/artifacts"""

import logging
from typing import Annotated

from aiohttp import web
from aiohttp.http import HttpProcessingError

from sidecar.api.call import Call
from sidecar.api.openapi.shapes import record
from sidecar.api.openapi.values import A_HASH, A_TOKEN, BYTES, SHA, TEXT
from sidecar.api.operation import Operations, Reply, Requires, Tag
from sidecar.api.params import Param
from sidecar.api.policy.rights import ANYONE, Right
from sidecar.core.errors import InvalidRequest, SidecarError
from sidecar.messaging.artifacts.models import ArtifactGone
from sidecar.messaging.artifacts.service import ArtifactService

log = logging.getLogger(__name__)

ARTIFACTS = Right("artifacts", bool, allows="Uploading")

_BINARY = "application/octet-stream"
# Whatever the bytes are, a browser must not run them as one of the sidecar's own pages.
_HEADERS = {
    "Content-Type": _BINARY,
    "Content-Disposition": "attachment",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_UPLOADED = record(uri=f"artifact://{A_HASH}", size=5, url=f"/v1/artifacts/{A_HASH}?token={A_TOKEN}")

# Which backends they need depends on the call.
operations = Operations(Tag("artifacts", "Large files, named by their content."), gate=Requires.NOTHING)


@operations(
    "POST /v1/artifacts",
    "uploadArtifact",
    {201: Reply("Stored. The `url` is short-lived.", _UPLOADED)},
    needs=ARTIFACTS.to("upload"),
    body=BYTES,
    media_type=_BINARY,
    example="hello",
)
async def upload(service: ArtifactService, call: Call, request: web.Request) -> object:
    """Upload up to 1 GiB of any bytes.

    An upload that sends nothing for 60 s is a 400. Bytes that are already stored need room too, until their hash is
    known. A failed upload is cleared up at once, or within two minutes if its sidecar died. It works while Redis is
    away, unless it has an `Idempotency-Key`.
    """
    try:
        return await service.upload(request.content.readany, request.content_length or 0, call.receipt)
    except (web.RequestPayloadError, HttpProcessingError):
        raise InvalidRequest("The body cannot be read as its Content-Encoding or Transfer-Encoding says.") from None


@operations(
    "GET /v1/artifacts/{sha}",
    "downloadArtifact",
    {200: Reply("The bytes.", raw=_BINARY, headers={"ETag": "The hash, in quotes."})},
    needs=ANYONE,
    has_own_token=True,  # so the URL is good at sidecars whose API token its holder lacks
    errors=[ArtifactGone],
)
async def download(
    service: ArtifactService,
    request: web.Request,
    sha: Annotated[str, Param(SHA, "The SHA-256 of the content.", A_HASH)],
    token: Annotated[str, Param(TEXT, "From that `url`.", A_TOKEN, default="", is_required=True)],
) -> web.StreamResponse:
    """Download an artifact.

    Use the `url` of an upload, a delivery or a run as it is. Its token stands in for the API token.

    A token that has ended is a 403, but a download that has begun may finish. One that fails, or whose hash turns out
    wrong, is cut off short of its `Content-Length`. While Redis is away, a delivery's `url` is a 503.
    """
    stored = await service.open(sha, token)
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
