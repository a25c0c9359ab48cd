from sidecar.api.feature import Feature, Parts
from sidecar.core.kernel import Kernel
from sidecar.core.tracing.tracer import Tracer
from sidecar.messaging.budgets.service import BudgetService
from sidecar.providers.provider import Providers
from sidecar.providers.proxy import api
from sidecar.providers.proxy.service import ProxyService
from sidecar.work.jobs.service import JobService


def build(
    kernel: Kernel, providers: Providers, budgets: BudgetService, jobs: JobService, tracer: Tracer | None
) -> Parts:
    service = ProxyService(kernel, providers, budgets, jobs, tracer)
    return Parts([service], loops=[service.run], drain=service.drain)


PROXY = Feature("proxy", build, [api.operations])
