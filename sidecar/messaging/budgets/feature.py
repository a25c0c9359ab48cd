from sidecar.api.feature import Feature, Parts
from sidecar.core.declarations import Applier
from sidecar.core.kernel import Kernel
from sidecar.messaging.budgets import api
from sidecar.messaging.budgets.models import BudgetSettings
from sidecar.messaging.budgets.service import BudgetService


def build(kernel: Kernel) -> Parts:
    service = BudgetService(kernel)
    return Parts([service], timers={"budget": service.on_timer}, declares={"budgets": Applier(service.put)})


BUDGETS = Feature(
    "budgets",
    build,
    [api.operations],
    rights=[api.BUDGETS, api.DEFINING],
    tables={"budgets": BudgetSettings},
    model_prefix="Budget",
)
