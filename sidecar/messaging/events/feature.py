from sidecar.api.feature import Feature, Parts
from sidecar.api.policy.enforcer import Enforcer
from sidecar.core.kernel import Kernel
from sidecar.core.tracing.tracer import Tracer
from sidecar.messaging.events import api
from sidecar.messaging.events.models import PUBLISH, READ
from sidecar.messaging.events.service import EventService, PublishStep
from sidecar.messaging.events.spans import EventSpans


def build(kernel: Kernel, enforcer: Enforcer, steps: list[PublishStep], tracer: Tracer | None) -> Parts:
    return Parts([EventService(kernel, enforcer, steps), tracer and EventSpans(tracer)])


EVENTS = Feature("events", build, [api.operations], rights=[PUBLISH, READ])
