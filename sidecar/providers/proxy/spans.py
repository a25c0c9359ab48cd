"""Spans for proxied calls, by OpenTelemetry's conventions for generative AI."""

from yarl import URL

from sidecar.core.tracing.models import Attributes, Span
from sidecar.core.tracing.tracer import Tracer
from sidecar.providers.provider import Providers
from sidecar.providers.proxy.models import CallRecord

# Where the conventions have another name than the adapters.
_PROVIDERS = {"gemini": "gcp.gemini", "mistral": "mistral_ai"}
_OPERATIONS = {"responses": "chat", "messages": "chat", "interactions": "generate_content"}


class CallSpans:
    def __init__(self, providers: Providers, tracer: Tracer) -> None:
        self._providers = providers
        self._tracer = tracer

    def note(self, call: CallRecord) -> None:
        provider = self._providers.named(call.provider)
        url, kind = URL(provider.base_url or ""), provider.settings.kind.value
        name = f"proxy {call.provider}"
        attributes: Attributes = {
            "server.address": url.host,
            "server.port": url.port,
            "http.response.status_code": call.status,
            "sidecar.provider": call.provider,
            "sidecar.proxy.operation": call.operation,
            "sidecar.proxy.admitted_after": call.admitted_after,
            "sidecar.proxy.answered_after": call.answered_after,
            "sidecar.proxy.replayed": call.is_replayed or None,
        }
        if any(inference.name == call.operation for inference in provider.adapter.inference):
            operation = _OPERATIONS.get(call.operation, call.operation)
            # JSON can spell half a surrogate pair, for which protobuf would refuse the whole batch.
            model = call.model and call.model.encode(errors="replace").decode()
            name = f"{operation} {model}" if model else operation
            attributes |= {
                "gen_ai.operation.name": operation,
                "gen_ai.provider.name": call.provider if kind == "generic" else _PROVIDERS.get(kind, kind),
                "gen_ai.request.model": model,
                "gen_ai.usage.input_tokens": call.usage.input if call.usage else None,
                "gen_ai.usage.output_tokens": call.usage.output if call.usage else None,
            }
        error = call.error or (str(call.status) if call.status and call.status >= 400 else None)
        place, end = self._tracer.beneath(call.traceparent), call.started_at + call.ended_after
        self._tracer.record(Span(name, "client", place, call.started_at, end, attributes, error))
