"""/v1/clock"""

from sidecar.api.call import Call
from sidecar.api.openapi.shapes import about, record
from sidecar.api.openapi.values import TIME
from sidecar.api.operation import Operations, Requires, ok
from sidecar.api.policy.rights import Duty
from sidecar.core.errors import Forbidden, TooLarge
from sidecar.core.formats.durations import milliseconds
from sidecar.core.formats.fields import Timeout
from sidecar.core.formats.models import Model
from sidecar.core.formats.times import format_time
from sidecar.core.kernel import Kernel
from sidecar.core.redis.script_protocol import Script, Signal
from sidecar.messaging.regions.models import NAME as REGIONS
from sidecar.ops.tags import FLEET

MOVING_THE_CLOCK = Duty("clock")

_MOVE = Script("move_clock", int)
_MOST_KEYS = 3000  # if all of them expire, the script takes about as long as one may


class Advance(Model):
    by: Timeout


operations = Operations(FLEET, gate=Requires.BOTH)


@operations(
    "POST /v1/clock/advance",
    "advanceClock",
    ok(record(now=about(TIME, "The namespace's time after the move."))),
    needs=MOVING_THE_CLOCK,
    example={"by": "3d"},
    errors=[Forbidden, TooLarge],
)
async def advance(kernel: Kernel, call: Call, body: Advance) -> object:
    """Move the namespace's clock forward. Only `sidecar dev` has this route.

    Sleeps, timeouts, schedules and claims that fall due are acted on at once. The clock never goes back.
    """
    if kernel.formats.is_in_use(REGIONS):
        raise Forbidden("This namespace is joined to other regions, which would take on its time.")
    arguments = {"step_ms": milliseconds(body.by), "most_keys": _MOST_KEYS}
    now = await kernel.scripts.call(_MOVE, arguments, call.receipt)
    await kernel.timers.run_once()
    await kernel.signals.tell_others([Signal("timer_set", 0)])
    return {"now": format_time(now)}
