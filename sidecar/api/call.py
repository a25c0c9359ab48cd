"""A call of an operation and its result, whichever transport carries them."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import orjson
from multidict import MultiMapping
from yarl import URL

from sidecar.api.http.sse import EventStream
from sidecar.api.params import checked
from sidecar.api.policy.enforcer import Enforcer
from sidecar.core.formats.names import check_name, digest

T = TypeVar("T")

Undo = Callable[[], Awaitable[object]]

_JSON = {"Content-Type": "application/json"}


@dataclass(slots=True)
class Call:
    caller: Enforcer
    method: str
    url: URL
    variables: Mapping[str, str]  # of the path, unchecked
    headers: MultiMapping[str]
    read_body: Callable[[], Awaitable[bytes]]
    traceparent: str | None
    connection: Any = None  # over a socket: the `Holder` that its deliveries are tied to

    @property
    def idempotency_key(self) -> str | None:
        key = self.headers.get("Idempotency-Key")
        return checked("The Idempotency-Key header", check_name, key) if key else None

    @property
    def receipt(self) -> str | None:
        """What a repeat of this call is known by. `Scripts` adds the agent."""
        key = self.idempotency_key
        return digest(self.method, self.url.path_safe, key) if key else None

    @property
    def wants_stream(self) -> bool:
        return "text/event-stream" in self.headers.get("Accept", "").lower()

    def resumed_at(self, parse: Callable[[str], T]) -> T | None:
        """Where a stream that reconnects has got to. This wins over the query, which is still the first one."""
        last = self.headers.get("Last-Event-ID") if self.wants_stream else None
        return checked("The Last-Event-ID header", parse, last) if last else None


class Answer(NamedTuple):
    """A result with a status or a body of the handler's choosing. Any other result is sent as JSON."""

    body: bytes
    status: int = 200
    headers: Mapping[str, str] = _JSON
    undo: Undo | None = None  # gives back what the answer grants, if it cannot be written whole


class Streamed(NamedTuple):
    """A result that is server-sent events. Until `serve` enters the stream, its error is a plain reply."""

    serve: Callable[[EventStream], Awaitable[None]]


def json_answer(value: object, status: int = 200) -> Answer:
    return Answer(orjson.dumps(value, option=orjson.OPT_APPEND_NEWLINE), status)


def granting(value: object, undo: Undo | None) -> Answer:
    """For a result that gives its caller something to hold, which nobody else could use or give back."""
    return Answer(orjson.dumps(value, option=orjson.OPT_APPEND_NEWLINE), undo=undo)


def created(value: object, is_new: bool) -> Answer:
    """For an operation whose replies are `made`."""
    return json_answer(value, 201 if is_new else 200)
