"""An application from routes: one middleware guards every request and renders every error."""

import logging
from collections.abc import Awaitable, Callable, Iterable

from aiohttp import web
from aiohttp.typedefs import Handler

from sidecar.api.http.guards import Guard, is_proxied
from sidecar.api.http.inflating import inflate_body
from sidecar.api.http.replies import problem_reply
from sidecar.core.errors import MethodNotAllowed, NotFound, SidecarError
from sidecar.core.formats.limits import REQUEST_BYTES
from sidecar.core.formats.names import shown

log = logging.getLogger(__name__)

Authorise = Callable[[web.Request], Awaitable[None]]

GUARD = web.AppKey("guard", Guard)


def error_reply(request: web.Request, error: SidecarError) -> web.Response:
    if is_proxied(request):
        # The providers' SDKs look for the message and the code here.
        error.fields["error"] = {"type": "sidecar_error", "code": error.code, "message": error.detail}
    return problem_reply(error)


def build_app(
    routes: Iterable[web.AbstractRouteDef], guard: Guard | None, authorise: Authorise | None = None
) -> web.Application:
    @web.middleware
    async def guard_and_explain(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            if guard:
                guard.check(request)
                if "Content-Encoding" in request.headers and not is_proxied(request):
                    inflate_body(request)
            if authorise:
                await authorise(request)
            return await handler(request)
        except SidecarError as error:
            return error_reply(request, error)
        except web.HTTPNotFound:
            return problem_reply(NotFound(f"There is no route {shown(request.path)}. Is a name percent-encoded?"))
        except web.HTTPMethodNotAllowed as error:
            allowed = ", ".join(sorted(error.allowed_methods))
            reply = problem_reply(MethodNotAllowed(f"{shown(request.path)} takes {allowed}, not {request.method}."))
            reply.headers["Allow"] = allowed
            return reply
        except ConnectionError:
            raise  # the caller has gone
        except Exception:
            log.exception(
                "request failed", extra={"method": request.method, "route": request.match_info.route.resource}
            )
            return error_reply(request, SidecarError())

    app = web.Application(
        middlewares=[guard_and_explain],
        client_max_size=REQUEST_BYTES + 1,  # aiohttp refuses a body of exactly its limit
        # aiohttp would inflate for every route or for none, and the proxy and signatures need bodies as they are.
        handler_args={"auto_decompress": False},
    )
    if guard:
        app[GUARD] = guard
    app.add_routes(routes)
    return app
