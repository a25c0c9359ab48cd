from sidecar.api.feature import Feature, Parts
from sidecar.api.policy.enforcer import Enforcer
from sidecar.core.kernel import Kernel
from sidecar.core.tracing.tracer import Tracer
from sidecar.messaging.budgets.service import BudgetService
from sidecar.messaging.queues.handouts import Handouts
from sidecar.messaging.queues.losses import Losses
from sidecar.messaging.queues.settling import Settler
from sidecar.providers.provider import Providers
from sidecar.providers.proxy import api
from sidecar.providers.proxy.delivery import Deliveries
from sidecar.providers.proxy.service import ProxyService
from sidecar.work.jobs.service import JobService
from sidecar.work.output.service import OutputService
from sidecar.work.spending.service import SpendingService
from sidecar.work.steps.calls import history_view


def build(
    kernel: Kernel,
    providers: Providers,
    budgets: BudgetService,
    spending: SpendingService,
    enforcer: Enforcer,
    jobs: JobService,
    settler: Settler,
    losses: Losses,
    handouts: Handouts,
    output: OutputService,
    tracer: Tracer | None,
) -> Parts:
    deliveries = Deliveries(kernel, settler, losses, handouts, tracer)
    service = ProxyService(kernel, providers, budgets, spending, enforcer, jobs, deliveries, output, tracer)
    return Parts([service, history_view(kernel.scripts)], loops=[service.run], drain=service.drain)


PROXY = Feature("proxy", build, [api.operations])
