from sidecar.api.feature import Feature, Parts
from sidecar.core.kernel import Kernel
from sidecar.core.log.definitions import StaleDefinitions
from sidecar.messaging.events.service import PublishStep
from sidecar.messaging.schemas import api
from sidecar.messaging.schemas.models import SchemaViolation, UnknownSchemaVersion
from sidecar.messaging.schemas.service import SchemaService


def build(kernel: Kernel) -> Parts:
    service = SchemaService(kernel)
    step = PublishStep(service.check_event, [SchemaViolation, UnknownSchemaVersion, StaleDefinitions])
    return Parts([service, step], ticks=[service.reconcile])


SCHEMAS = Feature("schemas", build, [api.operations], rights=[api.DEFINING])
