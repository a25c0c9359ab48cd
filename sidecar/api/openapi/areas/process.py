"""The probes, /metrics and /openapi.json"""

from sidecar.api.openapi.operations import Area, Operation, Reply, ok
from sidecar.api.openapi.shapes import record


def _probe(word: str) -> dict[int | str, Reply]:
    not_yet = record(**{word: False}, reason="The sidecar is shutting down.")
    return {200: Reply("Yes.", record(**{word: True})), 503: Reply("No.", not_yet, headers={"Retry-After": "Seconds."})}


AREA = Area(
    "process",
    "One sidecar. These need no token, and all but this document are on SIDECAR_OPS_LISTEN too.",
    {},
    [
        Operation("GET /livez", "live", "Is the event loop turning?", ok(record(live=True), "Yes.")),
        Operation("GET /startupz", "started", "Have the backends been reached?", _probe("started")),
        Operation("GET /readyz", "ready", "Is dispatch open?", _probe("ready")),
        Operation(
            "GET /metrics",
            "getMetrics",
            "Scrape the metrics",
            {200: Reply("In Prometheus's text format.", raw="text/plain", example="sidecar_ready 1\n")},
        ),
        Operation(
            "GET /openapi.json",
            "getOpenApi",
            "Get this document",
            ok(record(openapi="3.1.0") | {"additionalProperties": True}),
        ),
    ],
)
