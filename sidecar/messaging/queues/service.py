"""The parts of the queues feature, joined to each other and to the kernel."""

from collections.abc import Collection, Sequence

from sidecar.api.policy.enforcer import Enforcer
from sidecar.core.kernel import Kernel
from sidecar.core.log.definitions import Definitions
from sidecar.messaging.queues.admitting import Admitter
from sidecar.messaging.queues.backfill import Backfiller
from sidecar.messaging.queues.backlog_limit import BacklogLimit
from sidecar.messaging.queues.dead_letters import DeadLetters
from sidecar.messaging.queues.dispatching import Dispatcher, topic_of
from sidecar.messaging.queues.extensions import AckPart, DeliveryView
from sidecar.messaging.queues.handouts import Handouts
from sidecar.messaging.queues.losses import Losses
from sidecar.messaging.queues.matching import Matcher
from sidecar.messaging.queues.models import Subscription
from sidecar.messaging.queues.settling import Settler
from sidecar.messaging.queues.subscriptions import SubscriptionService
from sidecar.messaging.schemas.service import SchemaService


class Queues:
    def __init__(
        self,
        kernel: Kernel,
        enforcer: Enforcer,
        parts: Sequence[AckPart],
        views: Sequence[DeliveryView],
        schemas: SchemaService,
        callback_hosts: Collection[str],
    ) -> None:
        definitions = Definitions("subscription", Subscription, kernel.scripts, kernel.signals, kernel.background)
        matcher = Matcher(definitions)
        self.admitter = admitter = Admitter(kernel, definitions, matcher)
        self.backfiller = backfiller = Backfiller(kernel)
        self.subscriptions = SubscriptionService(kernel, definitions, admitter, backfiller, schemas, callback_hosts)
        self.handouts = Handouts(kernel)
        self.dispatcher = Dispatcher(kernel, self.handouts, views)
        self.settler = Settler(kernel, enforcer, self.handouts, parts)
        self.losses = Losses(kernel)
        self.backlog_limit = BacklogLimit(kernel, definitions, matcher)
        self.dead_letters = DeadLetters(kernel)

        def end_waits_if_deleted(name: str | None) -> None:
            if name is None:
                kernel.waiters.wake_all()
            elif name not in definitions.by_name:
                kernel.waiters.wake_all(topic_of(name))

        def follow_gate() -> None:
            kernel.background.errand(admitter.follow_gate())

        definitions.on_change.append(end_waits_if_deleted)
        kernel.gate.on_change.append(follow_gate)
        kernel.intake.on_logged.append(admitter.admit)
        kernel.intake.on_unadmitted.append(admitter.nudge)
