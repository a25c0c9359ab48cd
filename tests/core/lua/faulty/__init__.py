"""A toy feature whose script goes wrong on request."""

import asyncio
from typing import Annotated

from sidecar.api.call import Call
from sidecar.api.feature import Feature, Parts
from sidecar.api.operation import Operations, Requires, Tag, ok
from sidecar.api.params import a_name
from sidecar.api.policy.rights import ANYONE
from sidecar.core.formats.models import Model
from sidecar.core.kernel import Kernel
from sidecar.core.redis.script_protocol import Script

_MISBEHAVE = Script("misbehave", int)


class Fault(Model):
    fault: str


class Calls(Model):
    calls: list[dict[str, str]]


operations = Operations(Tag("faulty", "Goes wrong."), gate=Requires.BOTH)


@operations("POST /v1/faulty/{name}", "misbehave", ok(1), needs=ANYONE)
async def one(kernel: Kernel, call: Call, name: Annotated[str, a_name("Of the call.", "a")], body: Fault):
    """Run the script, and tell how often it has run under this name."""
    return await kernel.scripts.call(_MISBEHAVE, {"name": name, "fault": body.fault}, call.receipt)


@operations("POST /v1/faulty", "misbehaveTogether", ok([200]), needs=ANYONE)
async def together(kernel: Kernel, body: Calls):
    """Run it several times in one batch, and tell each call's status."""
    calls = [kernel.scripts.call(_MISBEHAVE, args, args.get("receipt")) for args in body.calls]
    outcomes = await asyncio.gather(*calls, return_exceptions=True)
    return [200 if isinstance(it, int) else it.status for it in outcomes]


def build() -> Parts:
    return Parts()


FAULTY = Feature("faulty", build, [operations])
