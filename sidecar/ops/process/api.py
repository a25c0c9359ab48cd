"""The probes and /openapi.json"""

from functools import lru_cache

from sidecar.api.assembly import Assembly
from sidecar.api.call import Answer, json_answer
from sidecar.api.openapi.shapes import record
from sidecar.api.operation import Listener, Operations, Replies, Reply, Requires, ok
from sidecar.api.policy.rights import PUBLIC
from sidecar.ops.process.health import Health
from sidecar.ops.tags import PROCESS

operations = Operations(PROCESS, gate=Requires.NOTHING, listeners=[Listener.API, Listener.OPS])


def _yes_or_no(word: str) -> Replies:
    not_yet = record(**{word: False}, reason="The sidecar is shutting down.")
    return {200: Reply("Yes.", record(**{word: True})), 503: Reply("No.", not_yet, headers={"Retry-After": "Seconds."})}


def _verdict(word: str, why_not: str | None) -> object:
    if why_not is None:
        return {word: True}
    answer = json_answer({word: False, "reason": why_not}, 503)
    return answer._replace(headers={**answer.headers, "Retry-After": "1"})


@operations("GET /livez", "live", ok(record(live=True), "Yes."), needs=PUBLIC)
async def live() -> object:
    """Is the event loop turning?"""
    return {"live": True}


@operations("GET /startupz", "started", _yes_or_no("started"), needs=PUBLIC)
async def started(health: Health) -> object:
    """Have the backends been reached?"""
    return _verdict("started", health.why_not_started())


@operations("GET /readyz", "ready", _yes_or_no("ready"), needs=PUBLIC)
async def ready(health: Health) -> object:
    """Is dispatch open?

    A closed connection shows at once, and a backend that hangs with the next call or tick. A sidecar that serves only
    the ingress needs only NATS.
    """
    return _verdict("ready", health.why_not_ready())


@operations(
    "GET /openapi.json",
    "getOpenApi",
    ok(record(openapi="3.1.0") | {"additionalProperties": True}),
    needs=PUBLIC,
    listeners=[Listener.API],
)
async def describe(assembly: Assembly) -> Answer:
    """Get this document."""
    return _document(assembly)


@lru_cache(maxsize=1)
def _document(assembly: Assembly) -> Answer:
    # Most sidecars are never asked, and should not pay for it at start-up or in memory.
    from sidecar.api.openapi.document import build_document

    return json_answer(build_document(assembly))
