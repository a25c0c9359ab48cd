from sidecar.api.feature import Feature, Parts
from sidecar.core.kernel import Kernel
from sidecar.core.settings import Settings
from sidecar.core.tracing.tracer import Tracer
from sidecar.providers import api
from sidecar.providers.planning import ProviderPlanner
from sidecar.providers.poller import Poller, can_poll
from sidecar.providers.provider import Providers
from sidecar.providers.settings import ProviderSettings


def build(kernel: Kernel, settings: Settings, tracer: Tracer | None) -> Parts:
    providers = Providers(settings.table("providers"))
    pollers = [Poller(kernel, it, tracer) for it in providers if settings.redis_url and can_poll(it)]
    return Parts([providers, ProviderPlanner(providers)], loops=[poller.run for poller in pollers])


PROVIDERS = Feature("providers", build, [api.operations], tables={"providers": ProviderSettings})
