from sidecar.api.feature import Feature, Parts
from sidecar.api.policy.enforcer import Enforcer
from sidecar.core.declarations import Applier
from sidecar.core.kernel import Kernel
from sidecar.core.settings import Settings
from sidecar.core.tracing.tracer import Tracer
from sidecar.messaging.events.service import EventService, PublishStep
from sidecar.messaging.events.spans import EventSpans
from sidecar.messaging.queues.api import dead, deliveries, subscriptions
from sidecar.messaging.queues.emit import emit_part
from sidecar.messaging.queues.extensions import AckPart, DeliveryView
from sidecar.messaging.queues.models import SUBSCRIPTIONS, BacklogFull
from sidecar.messaging.queues.service import Queues
from sidecar.messaging.queues.settings import SubscriptionSettings
from sidecar.messaging.queues.spans import trace_view
from sidecar.messaging.queues.upkeep import Upkeep
from sidecar.messaging.schemas.service import SchemaService


def build(
    kernel: Kernel,
    settings: Settings,
    enforcer: Enforcer,
    events: EventService,
    schemas: SchemaService,
    spans: EventSpans | None,
    parts: list[AckPart],
    views: list[DeliveryView],
    tracer: Tracer | None,
) -> Parts:
    queues = Queues(kernel, enforcer, parts, views, schemas, settings.callback_hosts)
    service, letters, admitter, handouts = queues.subscriptions, queues.dead_letters, queues.admitter, queues.handouts
    upkeep = Upkeep(kernel)
    extensions = [
        emit_part(kernel, events, spans),
        PublishStep(queues.backlog_limit.check, [BacklogFull], sees_other_regions=False),
        trace_view(kernel, tracer),
    ]
    return Parts(
        [
            queues,
            service,
            queues.dispatcher,
            queues.settler,
            queues.losses,
            queues.handouts,
            admitter,
            letters,
            upkeep,
            *extensions,
        ],
        timers={
            "catch_up": admitter.on_timer,
            "backfill": queues.backfiller.run_once,
            "queue": queues.dispatcher.on_timer,
            "restage": service.restage,
            "cancel": service.cancel_deliveries,
            "bury": letters.bury,
            "discard": letters.discard,
        },
        ticks=[service.definitions.reconcile, admitter.reconcile, handouts.reconcile, upkeep.reconcile],
        declares={"subscriptions": Applier(service.put, service.check_declared)},
        link=queues.settler.link_parts,
        drain=handouts.drain,
    )


QUEUES = Feature(
    "queues",
    build,
    [deliveries.operations, subscriptions.operations, dead.operations],
    rights=[SUBSCRIPTIONS, subscriptions.STEERING, dead.DEAD],
    tables={"subscriptions": SubscriptionSettings},
)
