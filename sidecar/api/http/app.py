"""Endpoints over HTTP. Every request is guarded, also one that has no route, and every error is a problem reply."""

import logging
from collections.abc import Awaitable, Callable, Iterable
from functools import partial

from aiohttp import web
from aiohttp.typedefs import Handler

from sidecar.api.call import Answer, Call, Streamed
from sidecar.api.http.bodies import read_bytes
from sidecar.api.http.guards import Guard
from sidecar.api.http.inflating import inflate_body
from sidecar.api.http.replies import WatchedReply, problem_answer, problem_reply, reply_of
from sidecar.api.http.sse import EventStream
from sidecar.api.operation import Operation
from sidecar.api.pipeline import Endpoint
from sidecar.api.policy.enforcer import Enforcer
from sidecar.core.errors import MethodNotAllowed, NotFound, SidecarError
from sidecar.core.formats.limits import REQUEST_BYTES
from sidecar.core.formats.names import shown
from sidecar.core.formats.traceparents import traceparent_in

log = logging.getLogger(__name__)

_CALLER_GONE = 499

GUARD = web.AppKey("guard", Guard)

ReadBody = Callable[[web.Request, int], Awaitable[bytes]]


def build_app(
    endpoints: Iterable[Endpoint], caller: Enforcer, guard: Guard | None = None, read_body: ReadBody = read_bytes
) -> web.Application:
    # No middleware, which would cost each request as much as the whole pipeline does.
    app = web.Application(
        client_max_size=REQUEST_BYTES + 1,  # aiohttp refuses a body of exactly its limit
        # aiohttp would inflate for every route or for none, and the proxy and signatures need bodies as they are.
        handler_args={"auto_decompress": False},
    )
    if guard:
        app[GUARD] = guard
    app.add_routes(_route(endpoint.operation, _handler(endpoint, caller, guard, read_body)) for endpoint in endpoints)
    app.router.add_route("*", r"/{path:[\s\S]*}", partial(_refuse, guard))
    return app


def _route(operation: Operation, handler: Handler) -> web.RouteDef:
    path = operation.path.format(**{name: f"{{{name}:{it.pattern}}}" for name, it in operation.variables.items()})
    if operation.method != "GET":
        return web.route(operation.method, path, handler)
    # A HEAD of a stream would never end, and might take work.
    return web.get(path, handler, allow_head=operation.allows_head and not operation.is_stream)


def _handler(endpoint: Endpoint, caller: Enforcer, guard: Guard | None, read_body: ReadBody) -> Handler:
    operation, forwards = endpoint.operation, endpoint.operation.forwards

    async def handle(request: web.Request) -> web.StreamResponse:
        headers = request.headers
        try:
            if guard:
                guard.check(request, operation)
                if "Content-Encoding" in headers and not forwards:
                    inflate_body(request)
            read, traceparent = partial(read_body, request, operation.most_bytes), traceparent_in(headers)
            call = Call(caller, request.method, request.rel_url, request.match_info, headers, read, traceparent)
            result = await endpoint.run(call, request)
            if isinstance(result, Answer):
                if result.undo:
                    return WatchedReply(result, request, partial(endpoint.give_back, result.undo))
                return reply_of(result)
            if isinstance(result, Streamed):
                stream = EventStream(request)
                await result.serve(stream)
                return stream.response
            return result
        except SidecarError as error:
            return problem_reply(error, forwards)
        except ConnectionError:
            if request.transport and not request.transport.is_closing():
                raise
            # The caller has gone. aiohttp would log a raised error with its traceback, but drops a reply quietly.
            return web.Response(status=_CALLER_GONE)
        except Exception:
            log.exception("request failed", extra={"method": request.method, "route": operation.path})
            return problem_reply(SidecarError(), forwards)

    return handle


async def _refuse(guard: Guard | None, request: web.Request) -> web.StreamResponse:
    """Answers what no operation does."""
    try:
        if guard:
            guard.check(request, None)
    except SidecarError as refusal:
        return problem_reply(refusal)
    others = (it for it in request.app.router.resources() if it is not request.match_info.route.resource)
    allowed = {method for it in others for method in (await it.resolve(request))[1]}
    return reply_of(no_route(request.method, request.path, sorted(allowed)))


def no_route(method: str, path: str, allowed: list[str]) -> Answer:
    if not allowed:
        return problem_answer(NotFound(f"There is no route {shown(path)}. Is a name percent-encoded?"))
    methods = ", ".join(allowed)
    answer = problem_answer(MethodNotAllowed(f"{shown(path)} takes {methods}, not {method}."))
    return answer._replace(headers={**answer.headers, "Allow": methods})
