"""/v1/recovery"""

from contextlib import suppress

import msgspec

from sidecar.api.openapi.shapes import such_as
from sidecar.api.operation import Operations, Requires, ok
from sidecar.api.policy.rights import Duty
from sidecar.core.errors import BackendUnavailable, StorageFull, TooLarge
from sidecar.core.kernel import Kernel
from sidecar.ops.recovery.models import RecoverySuperseded, Report
from sidecar.ops.recovery.service import RecoveryService
from sidecar.ops.tags import FLEET

RECOVERING = Duty("recovery", allows="Recovering the namespace")

_REPORT = ok(such_as(Report, msgspec.to_builtins(Report(needed=False))))

operations = Operations(FLEET, gate=Requires.NOTHING)  # they are for when the gate is closed


@operations("GET /v1/recovery", "previewRecovery", _REPORT, needs=RECOVERING, viewers=True)
async def preview(service: RecoveryService) -> object:
    """Say what a backend has lost, and what may repeat."""
    return msgspec.to_builtins(await service.run(apply=False))


@operations(
    "POST /v1/recovery",
    "recover",
    _REPORT,
    needs=RECOVERING,
    takes_key=False,
    errors=[RecoverySuperseded, StorageFull, TooLarge],
)
async def recover(kernel: Kernel, service: RecoveryService) -> object:
    """Reopen the namespace after a loss of data."""
    report = await service.run(apply=True)
    with suppress(BackendUnavailable):  # the report stands, and /readyz says what else is wrong
        await kernel.gate.recheck()
    return msgspec.to_builtins(report)
