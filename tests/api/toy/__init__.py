"""A whole feature in one folder: bells that ring later, and a tally that acks add to."""

from typing import Annotated

from sidecar.api.call import Call
from sidecar.api.feature import Feature, Parts
from sidecar.api.openapi.shapes import record
from sidecar.api.operation import Operations, Requires, Tag, ok
from sidecar.api.params import a_name
from sidecar.api.policy.rights import Right
from sidecar.core.errors import InvalidRequest, SidecarError
from sidecar.core.formats.durations import milliseconds
from sidecar.core.formats.fields import Duration
from sidecar.core.formats.models import Model
from sidecar.core.kernel import Kernel
from sidecar.core.redis.script_protocol import Script
from sidecar.messaging.events.service import PublishStep
from sidecar.messaging.queues.extensions import AckPart, DeliveryView

BELLS = Right("bells")

_RING = Script("ring_bell", int)
_RANG = Script("bell_rang", bool)


class Overdrawn(SidecarError):
    code = "overdrawn"
    status = 409


class Ring(Model):
    after: Duration = Duration(0)


operations = Operations(Tag("bells", "They ring later."), gate=Requires.REDIS)


@operations("POST /v1/bells/{name}", "ringBell", ok(record(due=1)), needs=BELLS.of("name"), example={"after": "1s"})
async def ring(kernel: Kernel, call: Call, name: Annotated[str, a_name("The bell.", "door")], body: Ring):
    """Have a bell ring."""
    return {"due": await kernel.scripts.call(_RING, {"name": name, "after_ms": milliseconds(body.after)}, call.receipt)}


@operations("GET /bells", "describeBells", ok(record(loud=True)), needs=BELLS.to("describe"))
async def describe():
    """Say how bells sound."""
    return {"loud": True}


async def _stamp(event):
    if event.attributes["type"] == "forbidden":
        raise InvalidRequest("not that one")
    event.attributes["via"] = "ack" if event.is_emitted else "publish"
    return event


async def _prepare_tally(value, ack):
    return int(bytes(value))


async def _greet(delivery):
    return {"greeting": f"hello {delivery.claim.head.id}"}


def build(kernel: Kernel) -> Parts:
    tally = AckPart(
        "tally", _prepare_tally, "tally_part", lambda _: [BELLS("tally")], {"type": "integer"}, errors=[Overdrawn]
    )
    return Parts(
        [PublishStep(_stamp), tally, DeliveryView(_greet, {"greeting": "hello e"})],
        timers={"bell": lambda name: kernel.scripts.call(_RANG, {"name": name})},
    )


TOY = Feature("toy", build, [operations], rights=[BELLS])
