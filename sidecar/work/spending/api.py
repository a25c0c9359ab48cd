"""A run's cap, and what tools cost."""

from sidecar.api.call import Call
from sidecar.api.openapi.shapes import record
from sidecar.api.operation import Operations, Requires, Tag, ok
from sidecar.core.errors import NotFound, UpgradePending
from sidecar.messaging.queues.api.deliveries import DeliveryId, to_settle
from sidecar.messaging.queues.models import DeliveryLost
from sidecar.work.runs.api import RUN, RunId
from sidecar.work.runs.models import CAPS
from sidecar.work.runs.service import RunService
from sidecar.work.spending.models import RunCap, ToolCost
from sidecar.work.spending.service import SpendingService

operations = Operations(Tag("spending", "Caps on what runs cost."), gate=Requires.BOTH, before_use=True)


@operations(
    "PATCH /v1/runs/{id}",
    "setRunCap",
    ok(RUN),
    needs=CAPS,
    example={"max_cost": 10},
    errors=[NotFound, UpgradePending],
)
async def set_cap(service: SpendingService, runs: RunService, call: Call, id: RunId, body: RunCap) -> object:
    """Change a run's cap.

    With a higher one, a run that is capped goes on.

    Regions that work the run's tasks are told before the answer. One in `regions_pending` is out of reach: if the run
    had no cap, its calls there are not limited until the link has healed. Repeat the call to see whether it has.
    """
    pending = await service.set_cap(id, body.max_cost, call.receipt)
    return await runs.show(id, 0) | ({"regions_pending": pending} if pending else {})


@operations(
    "POST /v1/deliveries/{id}/usage",
    "reportUsage",
    ok(record(recorded=True)),
    needs=to_settle,
    example={"usd": 0.005, "label": "search"},
    errors=[DeliveryLost, UpgradePending],
)
async def report(service: SpendingService, call: Call, id: DeliveryId, body: ToolCost) -> object:
    """Add what a tool has cost.

    It is counted even if it passes a cap, and the run or the tenant is then capped.

    Send an `Idempotency-Key`, so that a repeat counts once.
    """
    await service.report(id, body, call.receipt)
    return {"recorded": True}
