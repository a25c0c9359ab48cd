"""A span for each run. The run keeps it as its `traceparent`, which its tasks' events inherit."""

from typing import Any

import msgspec
from msgspec import Struct

from sidecar.core.kernel import Kernel
from sidecar.ops.traces.models import Attributes, Context, Place, Span
from sidecar.ops.traces.tracer import Tracer
from sidecar.work.runs.models import RunRequest
from sidecar.work.runs.service import RunService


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


class TracedRuns(RunService):
    def __init__(self, kernel: Kernel, retention: float, stale: float, probe_time: float, tracer: Tracer) -> None:
        super().__init__(kernel, retention, stale, probe_time)
        self._tracer = tracer
        kernel.signals.on("run_traced", self._end)

    async def submit(self, run_id: str, request: RunRequest, traceparent: str | None, receipt: str | None) -> bool:
        # The trace and whether it is sampled are settled here; `run_began.lua` puts the run's own span in.
        own, parent_id = self._tracer.beneath(traceparent)
        return await super().submit(run_id, request, own._replace(span_id=parent_id).traceparent, receipt)

    def _end(self, report: Any) -> None:
        run = msgspec.convert(report, _Ended)
        name, place = "run retry" if run.is_retry else "run", Place(Context.read(run.traceparent), run.parent_id)
        attributes: Attributes = {
            "sidecar.run.id": run.id,
            "sidecar.run.state": run.state,
            "sidecar.run.tasks": run.tasks,
        }
        error = run.state if run.state == "failed" else None
        self._tracer.record(
            Span(name, "internal", place, run.since / 1000, run.now / 1000, attributes, error, run.agent)
        )
