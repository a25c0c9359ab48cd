"""An OTLP/HTTP collector on loopback."""

import asyncio
from contextlib import asynccontextmanager
from typing import NamedTuple

from aiohttp import web
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1 import trace_pb2

from tests.harness.waiting import eventually

CALLER_TRACE, CALLER_SPAN = "ab" * 16, "cd" * 8
CALLER = f"00-{CALLER_TRACE}-{CALLER_SPAN}-01"


class Span(NamedTuple):
    name: str
    kind: str
    trace: str
    id: str
    parent: str
    start: int
    end: int
    has_failed: bool
    attributes: dict
    resource: dict

    @property
    def traceparent(self):
        return f"00-{self.trace}-{self.id}-01"

    @property
    def service(self):
        return self.resource["service.name"]


def _plain(attributes):
    return {it.key: getattr(it.value, it.value.WhichOneof("value")) for it in attributes}


def _decode(span, resource):
    return Span(
        span.name,
        trace_pb2.Span.SpanKind.Name(span.kind).removeprefix("SPAN_KIND_").lower(),
        span.trace_id.hex(),
        span.span_id.hex(),
        span.parent_span_id.hex(),
        span.start_time_unix_nano,
        span.end_time_unix_nano,
        span.status.code == trace_pb2.Status.STATUS_CODE_ERROR,
        _plain(span.attributes),
        _plain(resource.attributes),
    )


class Receiver:
    def __init__(self):
        self.url = None
        self.spans = []
        self.headers = []
        self.bytes = b""
        self.status = 200
        self.answering = asyncio.Event()
        self.answering.set()

    def variables(self, **more):
        """`traces_sampler="x"` becomes OTEL_TRACES_SAMPLER=x."""
        usual = {"exporter_otlp_endpoint": self.url, "bsp_schedule_delay": 10}
        return {f"OTEL_{name.upper()}": str(value) for name, value in (usual | more).items()}

    async def handle(self, request):
        body = await request.read()
        self.headers.append(request.headers)
        await self.answering.wait()
        if self.status == 200:
            self.bytes += body
            for group in ExportTraceServiceRequest.FromString(body).resource_spans:
                self.spans += [_decode(span, group.resource) for scope in group.scope_spans for span in scope.spans]
        return web.Response(status=self.status)

    def named(self, name):
        return [span for span in self.spans if span.name == name]

    async def one(self, name):
        (span,) = await eventually(lambda: self.named(name))
        return span

    def outline(self):
        """Each span as the names on the way to it from its root, or from the caller's span."""
        by_id = {span.id: span for span in self.spans}
        assert len(by_id) == len(self.spans), "a span was exported twice"

        def path(span):
            if span.parent in ("", CALLER_SPAN):
                return f"caller > {span.name}" if span.parent else span.name
            parent = by_id[span.parent]
            assert parent.trace == span.trace
            return f"{path(parent)} > {span.name}"

        return sorted(map(path, self.spans))

    async def final_outline(self, *sidecars):
        """Stopping flushes, so nothing more can come."""
        await asyncio.gather(*(sidecar.stop() for sidecar in sidecars))
        return self.outline()


@asynccontextmanager
async def serving(path, handler):
    app = web.Application()
    app.router.add_post(path, handler)
    runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    try:
        yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()
