"""/v1/agents, /v1/changes, /v1/signals and /v1/recovery"""

import msgspec

from sidecar import __version__
from sidecar.api.openapi.operations import PAGING, Area, Operation, Parameter, Reply, name, ok
from sidecar.api.openapi.shapes import about, page, record, such_as, unset
from sidecar.api.openapi.values import TEXT, TIME, TIMEOUT
from sidecar.core.errors import Draining, StorageFull, TooLarge
from sidecar.ops.metrics.signals import Signals, Watchdog
from sidecar.ops.metrics.window import LONGEST_MINUTES
from sidecar.ops.recovery.models import RecoverySuperseded, Report

_INSTANCE = record(
    id="c41d07e2",
    agent="writer",
    host="writer-0",
    version=__version__,
    started_at=TIME,
    seen_at=TIME,
    holding=about(1, "Deliveries that it has handed out."),
    draining=False,
)
_STATUS = record(agent="writer", namespace="default", version=__version__, ready=True, reason=unset(TEXT))
_QUIET = msgspec.to_builtins(Signals(900, [], [], [], [], Watchdog(0, 0, 0, {}), {"push": 0, "poll": 0}, {}))
_REPORT = ok(such_as(Report, msgspec.to_builtins(Report(needed=False))))

AREA = Area(
    "fleet",
    "The namespace as a whole, for operators.",
    {"name": name("The subscription.", "writer")},
    [
        Operation(
            "GET /v1/changes",
            "followChanges",
            "Hear that something has changed, as the dashboard does",
            {
                200: Reply(
                    "At most about twice a second.",
                    events={"status": _STATUS, "changed": record()},
                    example="event: changed\ndata: {}\n\n",
                )
            },
            errors=[Draining],
        ),
        Operation(
            "GET /v1/agents",
            "listAgents",
            "List the agents with live sidecars",
            ok(page("agents", record(name="writer", instances=[_INSTANCE]))),
            query=PAGING,
        ),
        Operation(
            "GET /v1/signals",
            "getSignals",
            "Show arrivals, delays and the watchdog's fires",
            ok(such_as(Signals, _QUIET)),
            query={
                "window": Parameter(TIMEOUT | {"default": "15m"}, f"How far back; at most {LONGEST_MINUTES}m.", "5m")
            },
        ),
        Operation(
            "GET /v1/signals/backlog/{name}",
            "getBacklogSamples",
            "Show a subscription's backlog over time",
            ok(record(samples=[record(time=TIME, backlog=3)])),
        ),
        Operation("GET /v1/recovery", "previewRecovery", "Say what a backend has lost, and what may repeat", _REPORT),
        Operation(
            "POST /v1/recovery",
            "recover",
            "Reopen the namespace after a loss of data",
            _REPORT,
            errors=[RecoverySuperseded, StorageFull, TooLarge],
            takes_key=False,
        ),
    ],
)
