"""A span for each step, from its beginning to its end, at whichever sidecar ends it."""

from typing import Any

import msgspec
from msgspec import Struct

from sidecar.core.tracing.models import Attributes, Span
from sidecar.core.tracing.tracer import Tracer
from sidecar.work.steps.models import Step


class _Ended(Struct):
    """See `step_ended.lua`."""

    step: Step
    subscription: str
    traceparent: str | None = None
    delivery: str | None = None
    run: str | None = None
    task: str | None = None


def end_step(tracer: Tracer, report: Any) -> None:
    ended = msgspec.convert(report, _Ended)
    step, parent = ended.step, ended.traceparent
    if ended.delivery:
        parent = tracer.beneath(parent, ended.delivery).own.traceparent
    attributes: Attributes = {
        "messaging.destination.subscription.name": ended.subscription,
        "sidecar.run.id": ended.run,
        "sidecar.task.name": ended.task,
        "sidecar.step.name": step.name,
        "sidecar.step.state": step.state,
        "sidecar.step.child": step.child,
    }
    since, until = step.began_at / 1000, (step.ended_at or step.began_at) / 1000
    error = step.state if step.state in ("failed", "timed_out") else None
    tracer.record(Span(f"step {step.kind}", "internal", tracer.beneath(parent), since, until, attributes, error))
