"""/v1/agents and /v1/namespace"""

from itertools import groupby

import msgspec

from sidecar import __version__
from sidecar.api.openapi.shapes import about, page, record, word
from sidecar.api.openapi.values import TIME
from sidecar.api.operation import Operations, Requires, ok
from sidecar.api.params import Limit, NameCursor, page_by_name
from sidecar.api.policy.rights import VIEW
from sidecar.core.formats.times import format_time
from sidecar.ops.presence.service import Instance, Presence
from sidecar.ops.tags import FLEET

_INSTANCE = record(
    id="c41d07e2",
    agent="writer",
    host="writer-0",
    version=__version__,
    started_at=TIME,
    seen_at=TIME,
    holding=about(1, "Deliveries that it has handed out."),
    draining=False,
    formats=about([1], "The storage formats that it reads."),
)
_NAMESPACE = record(
    name="prod",
    format=about(1, "The layout of what is stored."),
    durability=word("redis", "journal"),
    features=about(["name"], "Those in use that need more than format 1."),
    waiting_for=about(
        [record(id="c41d07e2", agent="writer", host="writer-0", version=__version__)],
        "The sidecars that keep it from the newest format.",
    ),
)

operations = Operations(FLEET, gate=Requires.BOTH)


@operations(
    "GET /v1/agents", "listAgents", ok(page("agents", record(name="writer", instances=[_INSTANCE]))), needs=VIEW
)
async def index(presence: Presence, cursor: NameCursor, limit: Limit) -> object:
    """List the agents with live sidecars."""
    found = sorted((it for it in await presence.instances() if it.agent > cursor), key=lambda it: (it.agent, it.id))
    agents = [(name, list(map(_view, group))) for name, group in groupby(found, lambda it: it.agent)]
    last = agents[limit - 1][0] if len(agents) > limit else None
    return page_by_name("agents", [{"name": name, "instances": views} for name, views in agents[:limit]], last)


@operations("GET /v1/namespace", "getNamespace", ok(_NAMESPACE), needs=VIEW)
async def show_namespace(presence: Presence) -> object:
    """Show the namespace's format, and what an upgrade waits for."""
    return msgspec.to_builtins(await presence.namespace())


def _view(instance: Instance) -> dict[str, object]:
    times = {"started_at": format_time(instance.started_at), "seen_at": format_time(instance.seen_at)}
    return msgspec.structs.asdict(instance) | times
