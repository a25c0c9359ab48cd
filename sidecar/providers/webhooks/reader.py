"""Works the subscription `sidecar.ingress`, as an agent would: each webhook is read once, or is a dead letter."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

import msgspec

from sidecar.core.errors import Draining, InvalidRequest, NotFound
from sidecar.core.formats.fields import Pattern, Timeout
from sidecar.core.formats.limits import PAGE_ITEMS, WAIT_SECONDS
from sidecar.core.kernel import Kernel
from sidecar.core.tasks.background import outlast_outages
from sidecar.messaging.queues.dispatching import Ask
from sidecar.messaging.queues.models import Delivery, DeliveryLost, Nack, Outcome
from sidecar.messaging.queues.service import Queues
from sidecar.messaging.queues.settings import Start, SubscriptionSettings
from sidecar.providers.adapters import adapter_for
from sidecar.providers.meaning import NotUnderstood, read_webhook
from sidecar.providers.payloads import news_of, parse_payload
from sidecar.providers.provider import Providers
from sidecar.providers.webhooks.models import SUBSCRIPTION, Stored

# Says why a document does not fit the schema of a type.
Misfit = Callable[[str, bytes], Awaitable[str | None]]

# Webhooks may be stored before any sidecar has made the subscription.
_SETTINGS = SubscriptionSettings(types=[Pattern(f"{SUBSCRIPTION}.*")], start=Start("all"), ack_timeout=Timeout(10))

_ACK_PART = "webhook_part"


class WebhookReader:
    def __init__(self, kernel: Kernel, queues: Queues, providers: Providers, misfit: Misfit) -> None:
        kernel.lua.check_module(_ACK_PART, "the reader of webhooks")
        self._kernel = kernel
        self._queues = queues
        self._providers = providers
        self._misfit = misfit

    async def run(self) -> None:
        with suppress(Draining):
            while True:
                await outlast_outages(partial(self.run_once, WAIT_SECONDS))

    async def run_once(self, wait: float) -> None:
        try:
            deliveries = await self._queues.dispatcher.next(Ask(SUBSCRIPTION, PAGE_ITEMS), wait)
        except NotFound:
            await self._queues.subscriptions.put_own(SUBSCRIPTION, _SETTINGS)
            return
        # As errands, so that one webhook's trouble stops no other. Its delivery expires, and is taken again.
        if readings := [self._kernel.background.errand(self._settle(delivery)) for delivery in deliveries]:
            await asyncio.wait(readings)

    async def _settle(self, delivery: Delivery) -> None:
        settler = self._queues.settler
        with suppress(DeliveryLost):
            try:
                await settler.ack_with(delivery.claim.id, _ACK_PART, await self._read(delivery))
            except (NotUnderstood, ValueError, InvalidRequest) as reason:
                await settler.nack(delivery.claim.id, Nack(error=str(reason), outcome=Outcome.DEAD))

    async def _read(self, delivery: Delivery) -> dict[str, object]:
        """See `webhook_part.lua`."""
        stored = msgspec.json.decode(delivery.body, type=Stored)
        text, payload = parse_payload(stored.body)
        if problem := await self._misfit(f"webhook.{stored.provider}", text.encode()):
            raise NotUnderstood(problem)
        # A dead letter is retried because the settings have been mended since.
        is_retry = delivery.claim.origin != delivery.claim.sequence
        own = self._providers.by_name.get(stored.provider) if is_retry else None
        about = read_webhook(own.adapter if own else adapter_for(stored.description), payload)
        reading: dict[str, object] = {"provider": stored.provider, "id": stored.id}
        if about:
            news = news_of(about.finding, "webhook", text, self._kernel.log)
            news.needs_poll = about.needs_poll
            reading |= {"key": about.key, "news": news}
        return reading if about and not about.is_announced else reading | {"payload": text}
