"""What every call goes through once its transport has let it in: policy, decoding, gate, span, handler, encoding."""

import inspect
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from aiohttp import web
from msgspec import Raw

from sidecar.api.call import Answer, Call, Streamed, Undo, json_answer
from sidecar.api.operation import Operation, Requires
from sidecar.api.params import REGION_HEADER, Param, checked
from sidecar.api.policy.rights import PUBLIC, VIEW, Fixed
from sidecar.api.services import Services, signature_of
from sidecar.api.travel import Travel, cannot_travel
from sidecar.core.errors import InvalidRequest, SidecarError
from sidecar.core.formats.documents import read_document
from sidecar.core.formats.models import Model, decode
from sidecar.core.formats.names import unknown
from sidecar.core.kernel import Kernel
from sidecar.core.settings import Settings
from sidecar.core.tasks.background import outlast_outages
from sidecar.core.tracing.models import Attributes, Span
from sidecar.core.tracing.tracer import Tracer

Result = Answer | Streamed | web.StreamResponse


class _NoFields(Model):
    pass


class Endpoint:
    """An operation, bound to this sidecar's services. Its signature is read here, once."""

    def __init__(self, operation: Operation, feature: str, services: Services) -> None:
        self.operation = operation
        guarded = services[Kernel].formats.guard(feature, operation.handler, operation.method == "GET")
        self._handler = operation.handler if operation.before_use else guarded
        self.needs_format = self._handler is not operation.handler
        annotations, needs = operation.annotations, operation.needs
        self._variables = [(name, f"The {it.noun} in the path", it.parse) for name, it in operation.variables.items()]
        self._query = operation.query
        self._ignores_query = not self._query and (needs is PUBLIC or operation.forwards)
        self._takes_call, self._takes_body, self._is_raw = (it in annotations for it in ("call", "body", "request"))
        self._parse_body = _body_parser(operation)
        from_the_call = {"call", "body", "request", *operation.variables, *self._query}
        self._usual = services.arguments_for(operation.handler, from_the_call)
        self._usual |= {name: param.default for name, param in self._query.items()}
        self._needs_of = None if isinstance(needs, Fixed) else _bound(needs, services, from_the_call)
        self._background = services[Kernel].background
        self._gate = gate = services[Kernel].gate
        self._require = {
            Requires.NOTHING: None,
            Requires.REDIS: gate.require_redis,
            Requires.LOG: gate.require_log,
            Requires.BOTH: gate.require_open,
        }[operation.gate]
        is_traced = services[Settings].trace_calls and needs is not PUBLIC
        self._tracer = next(iter(services.all(Tracer)), None) if is_traced else None
        self._services = services
        self._status = next((status for status in operation.replies if isinstance(status, int)), 200)

    async def run(self, call: Call, request: web.Request | None = None) -> Result:
        operation, caller = self.operation, call.caller
        if (names_region := REGION_HEADER in call.headers) and not operation.travels:
            raise cannot_travel(operation)
        is_checked = caller.has_policy and not (operation.viewers and caller.may(VIEW.need))
        # A right that the path settles is checked first, so that a forbidden call's body is never read.
        if is_checked and isinstance(operation.needs, Fixed):
            await caller.require(operation.needs.given(call.variables))

        arguments = self._usual.copy()
        for name, what, parse in self._variables:
            arguments[name] = checked(what, parse, call.variables[name])
        if call.url.raw_query_string and not self._ignores_query:
            self._read_query(call, arguments)
        sent = b""
        if self._parse_body:
            body = self._parse_body(sent := await call.read_body())
            if self._takes_body:
                arguments["body"] = body
        if self._takes_call:
            arguments["call"] = call
        if self._is_raw:
            if request is None:
                raise InvalidRequest(f"{operation.route} needs an HTTP request of its own.")
            arguments["request"] = request

        if is_checked and self._needs_of:
            needs = self._needs_of({"call": call, **arguments})
            await caller.require(await needs if inspect.isawaitable(needs) else needs)
        if names_region and not operation.is_stream:
            travel = self._services[Travel]  # type: ignore[type-abstract]
            if region := await travel.region_of(call, arguments.get("body")):
                return await travel.forward(region, operation, call, sent)
        if self._require and self._gate.reason:
            if self._takes_call and operation.method != "GET" and operation.takes_key:
                _ = call.idempotency_key  # a bad key is a 400, as it would be in the handler
            await self._require()
        result = await (self._traced(self._tracer, call, arguments) if self._tracer else self._handler(**arguments))
        # The usual `dict` is ruled out first, since to check for aiohttp's abstract class is slow.
        if type(result) is not dict and isinstance(result, Result):
            return result
        return json_answer(result, self._status)

    def give_back(self, undo: Undo) -> None:
        """For a transport that is sure that the caller did not get the whole answer."""
        self._background.errand(outlast_outages(undo))

    def _read_query(self, call: Call, arguments: dict[str, object]) -> None:
        query = call.url.query
        for name in query:
            if name not in self._query:
                raise InvalidRequest(unknown("query parameter", name, self._query))
        for name, param in self._query.items():
            if name in query:
                arguments[name] = _parsed(name, param, query.getall(name))

    async def _traced(self, tracer: Tracer, call: Call, arguments: dict[str, object]) -> Any:
        operation, now = self.operation, time.time()
        attributes: Attributes = {"http.route": operation.path, "sidecar.operation": operation.id}
        span = Span(operation.route, "server", tracer.beneath(call.traceparent), now, now, attributes)
        call.traceparent = span.place.own.traceparent
        try:
            return await self._handler(**arguments)
        except BaseException as error:
            span.error = error.code if isinstance(error, SidecarError) else type(error).__name__
            raise
        finally:
            span.end = time.time()
            tracer.record(span)


def _body_parser(operation: Operation) -> Callable[[bytes], object] | None:
    # A POST that takes no body still refuses fields, which would otherwise be ignored in silence.
    usual = _NoFields if operation.method == "POST" and "request" not in operation.annotations else None
    kind = operation.annotations.get("body", usual)
    if kind is None or kind is bytes:
        return kind
    return read_document if kind is Raw else lambda body: decode(kind, read_document(body))


def _bound(
    needs: Callable[..., Any], services: Services, from_the_call: set[str]
) -> Callable[[dict[str, object]], Awaitable[Any] | Any]:
    """`needs`, as a function of the handler's arguments."""
    with_services = partial(needs, **services.arguments_for(needs, from_the_call))
    wanted = from_the_call.intersection(signature_of(needs).parameters)
    return lambda arguments: with_services(**{name: arguments[name] for name in wanted})


def _parsed(name: str, param: Param, texts: list[str]) -> object:
    what = f"The query parameter '{name}'"
    if param.has_commas:
        return [checked(what, param.parse, text) for text in texts]
    if param.schema.get("type") == "array":
        items = (item.strip() for text in texts for item in text.split(","))
        return [checked(what, param.parse, item) for item in items if item] or param.default
    if len(texts) > 1:
        raise InvalidRequest(f"{what} is given {len(texts)} times; give it once.")
    return checked(what, param.parse, texts[0]) if texts[0] or param.is_condition else param.default
