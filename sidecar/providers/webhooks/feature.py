from sidecar.api.feature import Feature, Parts
from sidecar.core.credentials import Rotation
from sidecar.core.kernel import Kernel
from sidecar.core.settings import Settings
from sidecar.messaging.queues.service import Queues
from sidecar.messaging.schemas.service import SchemaService
from sidecar.providers.provider import Providers
from sidecar.providers.webhooks import api
from sidecar.providers.webhooks.reader import WebhookReader
from sidecar.providers.webhooks.service import IngressService


def build(
    kernel: Kernel, settings: Settings, rotation: Rotation, providers: Providers, queues: Queues, schemas: SchemaService
) -> Parts:
    service = IngressService(kernel, providers)

    def renew_secrets(settings: Settings) -> None:
        # The keys too, and last, so that nothing changes if a webhook's secret is of no use.
        fresh = Providers(settings.table("providers"))
        service.trust(fresh)
        providers.take_secrets_of(fresh)

    rotation.add(renew_secrets, providers.secret_files())
    reader = WebhookReader(kernel, queues, providers, schemas.misfit)
    return Parts([service, api.Bodies()], loops=[reader.run] if providers.by_name and settings.redis_url else [])


WEBHOOKS = Feature("webhooks", build, [api.operations])
