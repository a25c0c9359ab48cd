"""What the dashboard shows that changes without an audit record: who is alive, and what is left of the budgets."""

from sidecar.agents.service import Presence
from sidecar.budgets.service import BudgetService
from sidecar.formats.limits import BATCH_ITEMS


async def look(budgets: BudgetService, presence: Presence) -> object:
    """Something that stays equal while none of that changes."""
    states, _ = await budgets.page("", BATCH_ITEMS)
    return states, sorted((it.id, it.draining) for it in await presence.instances())
