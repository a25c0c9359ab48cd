"""A toy feature that needs format 2, and a Redis command that format 1 does not: it counts queued events."""

from sidecar.api.feature import Feature, Parts
from sidecar.api.operation import Operations, Requires, Tag, ok
from sidecar.api.policy.rights import ANYONE
from sidecar.core.declarations import Applier
from sidecar.core.formats.models import Model
from sidecar.core.kernel import Kernel
from sidecar.core.redis.script_protocol import Script
from sidecar.messaging.queues.extensions import AckPart, no_more_rights

_READ = Script("read_counter", int)

operations = Operations(Tag("counter", "Counts."), gate=Requires.REDIS)


@operations("POST /v1/counter", "useCounter", ok(1), needs=ANYONE)
@operations("GET /v1/counter", "getCounter", ok(1), needs=ANYONE)
async def show(kernel: Kernel):
    """Show the count."""
    return await kernel.scripts.call(_READ)


async def _prepare(value, ack):
    return int(bytes(value))


def build(kernel: Kernel) -> Parts:
    part = AckPart("count", _prepare, "counter_part", no_more_rights, {"type": "integer"})
    return Parts([part], declares={"counters": Applier(lambda *_, **__: kernel.scripts.call(_READ))})


COUNTER = Feature("counter", build, [operations], tables={"counters": Model}, format=2)
