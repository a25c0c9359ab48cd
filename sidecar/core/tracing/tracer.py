"""Gives spans their places, and keeps those that are sampled."""

import hashlib
import secrets
from contextlib import AbstractAsyncContextManager
from typing import NamedTuple, Protocol

from sidecar.core.tracing.models import NO_SPAN, SAMPLED, Context, Place, Span


class Sampling(NamedTuple):
    ratio: float
    follows_parent: bool


class Exporter(Protocol):
    def add(self, span: Span) -> None: ...

    def running(self) -> AbstractAsyncContextManager[None]: ...


class Tracer:
    def __init__(self, sampling: Sampling, exporter: Exporter) -> None:
        self.exporter = exporter
        self._follows_parent = sampling.follows_parent
        self._bound = round(sampling.ratio * 2**64)

    def beneath(self, traceparent: str | None, seed: str | None = None) -> Place:
        """A place for a new span, or for a new trace's root. With the same seed, every sidecar finds the same one."""
        ids = hashlib.sha256(seed.encode()).hexdigest() if seed else secrets.token_hex(24)
        parent = Context.parse(traceparent) or Context(ids[16:48], NO_SPAN, 0)
        flags = parent.flags | SAMPLED if self._samples(parent) else parent.flags & ~SAMPLED
        return Place(Context(parent.trace_id, ids[:16], flags), parent.span_id)

    def _samples(self, parent: Context) -> bool:
        if self._follows_parent and parent.span_id != NO_SPAN:
            return bool(parent.flags & SAMPLED)
        # As the SDKs for Python and others do it, so that an agent with the same ratio agrees.
        return int(parent.trace_id[16:], 16) < self._bound

    def record(self, span: Span) -> None:
        if span.place.own.flags & SAMPLED:
            self.exporter.add(span)
