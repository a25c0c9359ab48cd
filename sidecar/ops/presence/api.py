"""/v1/agents"""

from itertools import groupby

import msgspec

from sidecar import __version__
from sidecar.api.openapi.shapes import about, page, record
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

operations = Operations(FLEET, gate=Requires.BOTH)


@operations(
    "GET /v1/agents", "listAgents", ok(page("agents", record(name="writer", instances=[_INSTANCE]))), needs=VIEW
)
async def index(presence: Presence, cursor: NameCursor, limit: Limit) -> object:
    """List the agents with live sidecars.

    The figures are as of each sidecar's last tick. A killed one is listed for two and a half ticks.
    """
    found = sorted((it for it in await presence.instances() if it.agent > cursor), key=lambda it: (it.agent, it.id))
    agents = [(name, list(map(_view, group))) for name, group in groupby(found, lambda it: it.agent)]
    last = agents[limit - 1][0] if len(agents) > limit else None
    return page_by_name("agents", [{"name": name, "instances": views} for name, views in agents[:limit]], last)


def _view(instance: Instance) -> dict[str, object]:
    times = {"started_at": format_time(instance.started_at), "seen_at": format_time(instance.seen_at)}
    fields = msgspec.structs.asdict(instance)
    del fields["durability_waiting"]  # the namespace shows it
    return fields | times
