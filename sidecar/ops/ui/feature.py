from functools import partial

from sidecar.api.feature import Feature, Parts
from sidecar.core.kernel import Kernel
from sidecar.messaging.budgets.service import BudgetService
from sidecar.ops.presence.service import Presence
from sidecar.ops.ui import api, unaudited
from sidecar.ops.ui.changes import Changes


def build(kernel: Kernel, budgets: BudgetService, presence: Presence) -> Parts:
    return Parts([Changes(kernel, partial(unaudited.look, budgets, presence))])


UI = Feature("ui", build, [api.operations])
