"""/ui and /v1/changes"""

from contextlib import aclosing
from typing import Annotated

import orjson
from aiohttp import web

from sidecar import __version__
from sidecar.api.assembly import Assembly
from sidecar.api.call import Answer, Call, Streamed
from sidecar.api.http.app import GUARD
from sidecar.api.http.sse import EventStream
from sidecar.api.openapi.shapes import about, by_name, maybe, record, unset
from sidecar.api.openapi.values import TEXT, TIME
from sidecar.api.operation import Operations, Reply, Requires
from sidecar.api.params import Param
from sidecar.api.policy.rights import PUBLIC, VIEW
from sidecar.core.errors import Draining, NotFound
from sidecar.core.formats.names import shown
from sidecar.core.kernel import Kernel
from sidecar.ops.tags import FLEET
from sidecar.ops.ui.assets import assets
from sidecar.ops.ui.changes import Changes
from sidecar.ops.ui.offers import restrictions

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
}
_NOW = record(time=about(TIME, "The namespace's clock."))
_STATUS = record(
    _NOW,
    agent="writer",
    namespace="default",
    version=__version__,
    ready=True,
    reason=unset(TEXT),
    refused=about(["breakLease"], "The operations that the policy refuses, whatever their path names."),
    limited=about(
        by_name([maybe(["notes-*"])], "putKey"),
        "For each variable in an operation's path, the names that the policy lists, or null for any.",
    ),
)
_CHANGES = Reply(
    "At most about twice a second. It ends with an `error` event once its token has been replaced.",
    events={"status": _STATUS, "changed": _NOW, "time": _NOW},
    example='event: changed\ndata: {"time":"2030-01-31T09:30:00.000Z"}\n\n',
)

operations = Operations(FLEET, gate=Requires.NOTHING)


@operations("GET /v1/changes", "followChanges", {200: _CHANGES}, needs=VIEW, errors=[Draining])
async def follow(request: web.Request, call: Call, kernel: Kernel, assembly: Assembly, changes: Changes) -> Streamed:
    """Hear that something has changed, as the dashboard does.

    `status` comes first, and when the namespace closes or opens. `changed` follows an audit record, again 2.5 s later,
    and a tick on which the live sidecars or a budget have changed. `time` comes after 5 s of silence. A right that
    depends on a call's body is in neither `refused` nor `limited`.
    """
    if kernel.draining:
        raise Draining
    policy = restrictions((it.operation for it in assembly.endpoints), call.caller)

    async def serve(stream: EventStream) -> None:
        async with stream, aclosing(changes.follow()) as messages:
            async for event, data in messages:
                request.app[GUARD].check(request, None)  # the token may have been replaced since
                await stream.send(orjson.dumps(data | policy if event == "status" else data), event)

    return Streamed(serve)


# The page has no data of its own, and asks for the token.
@operations("GET /ui", "getDashboard", {}, needs=PUBLIC, is_described=False)
async def serve_page(call: Call) -> Answer:
    return _asset(call, "index.html")


@operations("GET /ui/{file}", "getDashboardFile", {}, needs=PUBLIC, is_described=False)
async def serve_file(call: Call, file: Annotated[str, Param(TEXT, "Its path in `static/`.", pattern=".*")]) -> Answer:
    # The page's links are relative to /ui, so that it also works under a proxy's path prefix.
    return Answer(b"", 307, {"Location": "../ui"}) if file in ("", "index.html") else _asset(call, file)


def _asset(call: Call, name: str) -> Answer:
    asset = assets().get(name)
    if asset is None:
        raise NotFound(f"The dashboard has no file {shown(name)}.")
    headers = {**_HEADERS, "ETag": asset.etag}
    if call.headers.get("If-None-Match") == asset.etag:
        return Answer(b"", 304, headers)
    return Answer(asset.body, headers=headers | {"Content-Type": f"{asset.content_type}; charset=utf-8"})
