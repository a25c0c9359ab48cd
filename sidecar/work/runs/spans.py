"""A span for each run. The run keeps it as its `traceparent`, which its tasks' events inherit."""

from typing import Any

import msgspec
from msgspec import Struct

from sidecar.core.tracing.models import Attributes, Context, Place, Span
from sidecar.core.tracing.tracer import Tracer


class _Ended(Struct):
    """See `run_ended.lua`."""

    id: str
    state: str
    agent: str
    tasks: int
    is_retry: bool
    traceparent: str
    parent_id: str
    since: int
    now: int


def parent_of_run(tracer: Tracer, traceparent: str | None) -> str:
    """Settles the trace and whether it is sampled. `run_began.lua` puts the run's own span in."""
    own, parent_id = tracer.beneath(traceparent)
    return own._replace(span_id=parent_id).traceparent


def end_run(tracer: Tracer, report: Any) -> None:
    run = msgspec.convert(report, _Ended)
    name, place = "run retry" if run.is_retry else "run", Place(Context.read(run.traceparent), run.parent_id)
    attributes: Attributes = {
        "sidecar.run.id": run.id,
        "sidecar.run.state": run.state,
        "sidecar.run.tasks": run.tasks,
    }
    error = run.state if run.state == "failed" else None
    tracer.record(Span(name, "internal", place, run.since / 1000, run.now / 1000, attributes, error, run.agent))
