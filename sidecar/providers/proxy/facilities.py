"""What all calls share."""

from collections.abc import Callable
from typing import NamedTuple

from aiohttp import ClientSession

from sidecar.api.policy.enforcer import Enforcer
from sidecar.core.tasks.background import Background
from sidecar.messaging.budgets.service import BudgetService
from sidecar.providers.proxy import metering
from sidecar.providers.proxy.models import CallRecord
from sidecar.providers.proxy.registering import Registrar
from sidecar.work.spending.service import SpendingService


class Facilities(NamedTuple):
    session: ClientSession
    background: Background
    budgets: BudgetService
    spending: SpendingService
    caller: Enforcer
    registrar: Registrar
    recent_usage: metering.RecentUsage
    report: Callable[[CallRecord], None]
    now: Callable[[], float]
