"""What the dashboard shows that changes without an audit record: who is alive, and what is left of the budgets."""

from sidecar.core.formats.limits import BATCH_ITEMS
from sidecar.messaging.budgets.service import BudgetService
from sidecar.ops.presence.service import Presence


async def look(budgets: BudgetService, presence: Presence) -> object:
    """Something that stays equal while none of that changes."""
    states, _ = await budgets.page("", BATCH_ITEMS)
    return states, sorted((it.id, it.draining) for it in await presence.instances())
