"""The HTTP side of subscriptions, deliveries and dead letters."""

from aiohttp import web

from sidecar.messaging.queues.routes.dead import dead_routes
from sidecar.messaging.queues.routes.deliveries import delivery_routes
from sidecar.messaging.queues.routes.subscriptions import subscription_routes
from sidecar.messaging.queues.service import Queues


def queue_routes(queues: Queues) -> list[web.RouteDef]:
    return [
        *delivery_routes(queues.dispatcher, queues.settler),
        *subscription_routes(queues.subscriptions),
        *dead_routes(queues.dead_letters),
    ]
