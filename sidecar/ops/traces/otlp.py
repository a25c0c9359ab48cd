"""Sends spans with OpenTelemetry's OTLP exporter."""

import logging
import threading
from functools import lru_cache

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExportResult
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, SpanKind, Status, StatusCode, TraceFlags

from sidecar import __version__
from sidecar.core.tracing.models import NO_SPAN, Span
from sidecar.ops.traces.config import Unsupported

log = logging.getLogger(__name__)

_SCOPE = InstrumentationScope("agent-sidecar", __version__)
_SERVICE = "service.name"


class _Sending(threading.local):
    problem: str | None = None  # None on a thread that does not send


_sending = _Sending()


class _LibraryLog(logging.Handler):
    """The library logs every failed try, and quotes headers that it cannot use. So its arguments are never shown."""

    def emit(self, record: logging.LogRecord) -> None:
        if _sending.problem is None:
            log.warning("an OTEL_* variable is not understood", extra={"problem": str(record.msg).replace("%s", "...")})
            return
        for argument in record.args or ():
            if isinstance(argument, int):
                _sending.problem = f"the collector answered {argument}"
            elif isinstance(argument, Exception):
                _sending.problem = f"the collector cannot be reached: {type(argument).__name__}"


class Collector:
    def __init__(self, endpoint: str, agent: str, namespace: str) -> None:
        library_log = logging.getLogger("opentelemetry")
        library_log.handlers, library_log.propagate = [_LibraryLog(logging.WARNING)], False
        try:
            self._exporter = OTLPSpanExporter(endpoint)
            given = Resource.create()
        except Exception as error:  # the variables may name plug-ins
            raise Unsupported(f"OpenTelemetry refuses its OTEL_* variables ({type(error).__name__}).") from error
        name = str(given.attributes[_SERVICE])
        self._agent = agent
        self._service = None if name == agent or name.startswith("unknown_service") else name
        self._shared = {"service.namespace": namespace, **given.attributes}
        self._resource_of = lru_cache(256)(self._make_resource)

    def _make_resource(self, agent: str) -> Resource:
        """A delivery may expire at any sidecar, and is still shown as the work of the agent that had it."""
        return Resource(self._shared | {_SERVICE: self._service or agent})

    def send(self, spans: list[Span]) -> str | None:
        _sending.problem = "the collector did not take them"
        try:
            result = self._exporter.export([self._readable(span) for span in spans])
        except Exception as error:  # or else the thread would end, and all later spans with it
            return type(error).__name__
        return None if result is SpanExportResult.SUCCESS else _sending.problem

    def close(self) -> None:
        self._exporter.shutdown()  # type: ignore[no-untyped-call]

    def _readable(self, span: Span) -> ReadableSpan:
        own, parent_id = span.place
        trace_id, flags, agent = int(own.trace_id, 16), TraceFlags(own.flags), span.agent or self._agent
        attributes = span.attributes | {"sidecar.agent": agent, "error.type": span.error}
        return ReadableSpan(
            span.name,
            SpanContext(trace_id, int(own.span_id, 16), False, flags),
            None if parent_id == NO_SPAN else SpanContext(trace_id, int(parent_id, 16), True, flags),
            self._resource_of(agent),
            {name: value for name, value in attributes.items() if value is not None},
            kind=SpanKind[span.kind.upper()],
            status=Status(StatusCode.ERROR if span.error else StatusCode.UNSET),
            start_time=round(span.start * 1e6) * 1000,
            end_time=round(max(span.start, span.end) * 1e6) * 1000,
            instrumentation_scope=_SCOPE,
        )
