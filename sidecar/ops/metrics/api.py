"""/metrics and /v1/signals"""

from typing import Annotated

import msgspec

from sidecar.api.call import Answer
from sidecar.api.openapi.shapes import record, such_as
from sidecar.api.openapi.values import TIME, TIMEOUT
from sidecar.api.operation import Listener, Operations, Reply, Requires, ok
from sidecar.api.params import Param, a_name
from sidecar.api.policy.rights import PUBLIC, VIEW
from sidecar.core.errors import NotFound
from sidecar.core.formats.durations import parse_duration
from sidecar.core.formats.times import format_time
from sidecar.ops.metrics.service import MetricService
from sidecar.ops.metrics.signals import Signals, Watchdog
from sidecar.ops.metrics.window import LONGEST_MINUTES
from sidecar.ops.process.health import Health
from sidecar.ops.tags import FLEET, PROCESS

_PROMETHEUS = {"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
_QUIET = msgspec.to_builtins(Signals(900, [], [], [], [], Watchdog(0, 0, 0, {}), {"push": 0, "poll": 0}, {}))

operations = Operations(FLEET, gate=Requires.BOTH)


@operations(
    "GET /metrics",
    "getMetrics",
    {200: Reply("In Prometheus's text format.", raw="text/plain", example="sidecar_ready 1\n")},
    needs=PUBLIC,
    gate=Requires.NOTHING,
    tag=PROCESS,
    listeners=[Listener.API, Listener.OPS],
)
async def scrape(service: MetricService, health: Health) -> Answer:
    """Scrape the metrics."""
    return Answer(await service.scrape(health.why_not_ready() is None), headers=_PROMETHEUS)


def _parse_window(text: str) -> float:
    seconds = parse_duration(text)
    if not 0 < seconds <= LONGEST_MINUTES * 60:
        raise ValueError(f"must be more than 0 and at most {LONGEST_MINUTES}m")
    return seconds


_WINDOW = Param(
    TIMEOUT | {"default": "15m"},
    f"How far back; at most {LONGEST_MINUTES}m.",
    "5m",
    parse=_parse_window,
    default=15 * 60,
)


@operations("GET /v1/signals", "getSignals", ok(such_as(Signals, _QUIET)), needs=VIEW)
async def signals(service: MetricService, window: Annotated[float, _WINDOW]) -> object:
    """Show arrivals, delays and the watchdog's fires.

    They are the whole namespace's, for whole minutes and the current one. Other sidecars' figures are up to 2 s late,
    or a tick among more than 8 sidecars. Percentiles are estimated from buckets. A task counts as sent by the agent
    that met its last need. The watchdog fires for a status request, a stalled run, and a job that a poll ended although
    it has webhooks; its `rate` is for each delivery.
    """
    return msgspec.to_builtins(await service.signals(window))


@operations(
    "GET /v1/signals/backlog/{name}",
    "getBacklogSamples",
    ok(record(samples=[record(time=TIME, backlog=3)])),
    needs=VIEW,
    errors=[NotFound],
)
async def backlog(service: MetricService, name: Annotated[str, a_name("The subscription.", "writer")]) -> object:
    """Show a subscription's backlog over time.

    The last 180 samples, taken every few seconds while it moves.
    """
    return {
        "samples": [{"time": format_time(at), "backlog": count} for at, count in await service.window.backlog(name)]
    }
