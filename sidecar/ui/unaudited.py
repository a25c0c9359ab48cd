"""What the dashboard shows that changes without an audit record: who is alive, and what is left of the budgets."""

from sidecar.agents.service import Instance
from sidecar.budgets.service import BudgetService
from sidecar.core.kernel import Kernel
from sidecar.core.script_protocol import Script
from sidecar.formats.limits import BATCH_ITEMS

_INSTANCES = Script("list_instances", list[Instance])


async def look(kernel: Kernel) -> object:
    """Something that stays equal while none of that changes."""
    budgets, _ = await BudgetService(kernel).page("", BATCH_ITEMS)
    instances = await kernel.scripts.call(_INSTANCES, {})
    return budgets, sorted((it.id, it.draining) for it in instances)
