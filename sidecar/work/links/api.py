"""/v1/runs/{id}/links, and /links on the public listener."""

from functools import partial
from typing import Annotated

import orjson

from sidecar.api.call import Answer, Call, Streamed
from sidecar.api.http.sse import EventStream
from sidecar.api.openapi.shapes import about, maybe, record
from sidecar.api.openapi.values import TEXT, TIME
from sidecar.api.operation import Listener, Operations, Reply, Requires, Tag, ok
from sidecar.api.params import Limit, Param
from sidecar.api.policy.rights import PUBLIC, Right
from sidecar.core.errors import BackendUnavailable, InvalidRequest, NotFound, SidecarError, UpgradePending
from sidecar.core.formats.limits import PAGE_ITEMS
from sidecar.work.links.models import LinkRequest, no_longer_good
from sidecar.work.links.service import Link, LinkService
from sidecar.work.output.api import REPLIES, After, InFormat, UntilOutput, serve_output
from sidecar.work.output.service import OutputService
from sidecar.work.runs.api import RunId

LINKING = Right("links", allows="Showing those runs' output to the internet")

_A_PATH = "/links/cjE.1896085800000.4bf92f3577b34da6a3ce929d0e0e4736"
_LINK = record(
    path=about(_A_PATH, "On the public listener of any sidecar."),
    url=about(maybe(f"https://agents.example{_A_PATH}"), "Null without SIDECAR_PUBLIC_URL."),
    expires_at=TIME,
)
# A page is held until it is read, and a stranger may ask for many and read none.
_PAGE_CHARACTERS = 64 * 1024
_OUTAGE = "The service is unavailable for now; try again."

operations = Operations(Tag("links", "Let a browser read one run's output."), gate=Requires.BOTH, before_use=True)


@operations(
    "POST /v1/runs/{id}/links",
    "makeLink",
    {201: Reply("Made.", _LINK)},
    needs=LINKING.of("id"),
    example={"ttl": "1h"},
    errors=[NotFound, UpgradePending],
)
async def make(service: LinkService, call: Call, id: RunId, body: LinkRequest) -> object:
    """Make a link to a run's output.

    Whoever has it can read the output of the run and its descendants, and nothing else. `ttl` is at most 30 days.

    It answers as `GET /v1/runs/{id}/output` does, with smaller pages. Once it has expired or is revoked, or its run is
    gone, it is a 403, the same for every cause; an open stream ends with an `error` event within a tick. A later run
    with the same id does not revive it.
    """
    return await service.make(id, body.ttl, call.receipt)


@operations(
    "DELETE /v1/runs/{id}/links",
    "revokeLinks",
    ok(record(revoked=about(True, "False if the run had none that were good."))),
    needs=LINKING.of("id"),
    errors=[NotFound],
)
async def revoke(service: LinkService, call: Call, id: RunId) -> object:
    """Revoke all of a run's links.

    Their open streams end. A link that is made later is good.

    A link to its parent stays good too.
    """
    return {"revoked": await service.revoke(id, call.receipt)}


_public = partial(
    operations, replies=REPLIES, needs=PUBLIC, gate=Requires.NOTHING, listeners=[Listener.PUBLIC], is_described=False
)


@_public("GET /links/{token}", "readLink")
@_public("POST /links/{token}", "postToLink")  # as the clients of the formats do
async def read(
    service: LinkService,
    output: OutputService,
    call: Call,
    token: Annotated[str, Param(TEXT, "The link's.")],
    after: After,
    limit: Limit,
    wait: UntilOutput,
    format: InFormat,
    body: bytes,
) -> object:
    if body and not format:
        raise InvalidRequest("A link only reads. It takes a body only with format=ag-ui or format=vercel.")
    try:
        link = await service.check(token)
        async with service.while_good(link):
            result = await serve_output(
                call, output, link.token.run, after, limit, wait, link.created, format, body, _PAGE_CHARACTERS
            )
    except NotFound:
        raise no_longer_good() from None
    except BackendUnavailable:
        outage = BackendUnavailable(_OUTAGE)  # the usual detail names the backends
        if format or not call.wants_stream:
            raise outage from None
        # After any status but 200, an `EventSource` would never connect again.
        event = b"retry: 1000\nevent: error\ndata: %b\n\n" % orjson.dumps(outage.problem())
        return Answer(event, headers={"Content-Type": "text/event-stream"})
    return Streamed(partial(_stream, service, link, result)) if isinstance(result, Streamed) else result


@_public("GET /links/{token}/{chat}/stream", "resumeChat")
async def resume(
    service: LinkService,
    output: OutputService,
    call: Call,
    token: Annotated[str, Param(TEXT, "The link's.")],
    chat: Annotated[str, Param(TEXT, "The chat's id, which Vercel's client adds when it resumes.")],
    after: After,
    format: InFormat,
) -> object:
    return await read(service, output, call, token, after, PAGE_ITEMS, 0, format, b"")


async def _stream(service: LinkService, link: Link, streamed: Streamed, stream: EventStream) -> None:
    stream.outage_detail = _OUTAGE
    try:
        async with service.while_good(link):
            await streamed.serve(stream)
    except SidecarError as error:
        if not stream.response.prepared:
            raise BackendUnavailable(_OUTAGE) if isinstance(error, BackendUnavailable) else error from None
        await stream.send_error(error)
