"""Spans. One may begin at one sidecar and end at another, so each is made whole at its end, with ids chosen earlier."""

from typing import Literal, NamedTuple

from msgspec import Struct

from sidecar.core.formats.traceparents import is_traceparent

# No caller can send this as a span's id, since the W3C forbids it.
NO_SPAN = "0" * 16
SAMPLED = 1

Attributes = dict[str, str | int | float | bool | None]
Kind = Literal["internal", "server", "client", "producer", "consumer"]


class Context(NamedTuple):
    """What a `traceparent` says. With NO_SPAN, it is a trace that has yet to get its root."""

    trace_id: str
    span_id: str
    flags: int

    @staticmethod
    def read(traceparent: str) -> "Context":
        """For one of our own."""
        _, trace_id, span_id, flags = traceparent.split("-")
        return Context(trace_id, span_id, int(flags, 16))

    @staticmethod
    def parse(traceparent: str | None) -> "Context | None":
        return Context.read(traceparent) if traceparent and is_traceparent(traceparent) else None

    @property
    def traceparent(self) -> str:
        return f"00-{self.trace_id}-{self.span_id}-{self.flags:02x}"


class Place(NamedTuple):
    """Where a span is in its trace."""

    own: Context
    parent_id: str


class Span(Struct):
    name: str
    kind: Kind
    place: Place
    start: float  # Unix time
    end: float
    attributes: Attributes  # names and numbers, never what an agent or a provider wrote; None is left out
    error: str | None = None  # a code
    agent: str | None = None  # whose work it was, if perhaps not this sidecar's agent's
