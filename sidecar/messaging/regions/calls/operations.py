"""An operation with `Sidecar-Region`, as a procedure: the deciding region runs its whole pipeline again."""

from functools import cached_property
from typing import Self
from urllib.parse import quote

from msgspec import Struct
from multidict import CIMultiDict
from yarl import URL

from sidecar.api.assembly import Assembly
from sidecar.api.call import Answer, Call
from sidecar.api.operation import Operation
from sidecar.api.pipeline import Endpoint
from sidecar.core.errors import Forbidden, InvalidRequest
from sidecar.core.formats.names import shown
from sidecar.core.formats.traceparents import traceparent_in
from sidecar.messaging.regions.procedures import Caller, Granted, Procedure


class Forwarded(Struct):
    operation: str
    variables: dict[str, str]
    query: str
    body: bytes
    key: str | None  # the Idempotency-Key
    traceparent: str | None

    @classmethod
    def of(cls, operation: Operation, call: Call, body: bytes) -> Self:
        key = call.idempotency_key if operation.method != "GET" else None
        return cls(operation.id, dict(call.variables), call.url.raw_query_string, body, key, call.traceparent)


class Outcome(Struct):
    body: bytes
    status: int
    headers: dict[str, str]


OPERATION = Procedure("operation", Forwarded, Outcome)


class TravellingOperations:
    def __init__(self, assembly: Assembly) -> None:
        self._assembly = assembly

    @cached_property
    def _endpoints(self) -> dict[str, Endpoint]:
        endpoints = self._assembly.endpoints
        return {it.operation.id: it for it in endpoints if it.operation.travels and not it.operation.is_stream}

    async def run(self, caller: Caller, sent: Forwarded) -> Granted:
        endpoint = self._endpoints.get(sent.operation)
        if endpoint is None:
            raise Forbidden(f"Another region may not call {shown(sent.operation)}.")
        operation = endpoint.operation
        if sent.variables.keys() != operation.variables.keys():
            raise InvalidRequest(f"The call does not have the variables of {operation.path}.")

        async def read_body() -> bytes:
            return sent.body

        path = operation.path.format(**{name: quote(text, safe="") for name, text in sent.variables.items()})
        url = URL.build(path=path, query_string=sent.query, encoded=True)
        headers = CIMultiDict({"Idempotency-Key": sent.key or "", "traceparent": sent.traceparent or ""})
        call = Call(caller.enforcer, operation.method, url, sent.variables, headers, read_body, traceparent_in(headers))
        try:
            answer = await endpoint.run(call)
        except Forbidden as refusal:
            if refusal.fields.get("right") == "operator":
                refusal.detail += " No other region has an operator's duties: make this call at a sidecar there."
            raise
        assert isinstance(answer, Answer)
        return Granted(Outcome(answer.body, answer.status, dict(answer.headers)), answer.undo)
