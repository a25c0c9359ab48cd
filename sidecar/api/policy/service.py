"""Refuses what the policy does not allow, and records that."""

import logging
from collections.abc import Iterable

from aiohttp import web
from msgspec import Raw

from sidecar.api.policy.models import Duty, Rights
from sidecar.api.policy.needs import IN_AN_ACK, Need, only_reads, rule_for
from sidecar.core.errors import OUTAGES, Forbidden
from sidecar.core.formats.documents import NULL, Fields
from sidecar.core.formats.names import shown
from sidecar.core.kernel import Kernel
from sidecar.core.redis.script_protocol import Script
from sidecar.messaging.events.models import Event
from sidecar.messaging.queues.handouts import Handouts

log = logging.getLogger(__name__)

_RECORD = Script("record_denial", bool, grows=True)
_SUBSCRIPTION_OF = Script[str | None]("subscription_of", str | None)
_RECORDED_CHARACTERS = 256


class Enforcer:
    def __init__(self, kernel: Kernel, rights: Rights, handouts: Handouts) -> None:
        self._kernel = kernel
        self._rights = rights
        self._handouts = handouts

    async def check_request(self, request: web.Request) -> None:
        found = request.match_info.route
        if found.resource is None or not found.resource.canonical.startswith("/v1/"):
            return
        route = f"{found.method.replace('HEAD', 'GET')} {found.resource.canonical}"
        if not (only_reads(route) and self._rights.has("operator", Duty.VIEW)):
            await self._require(await rule_for(route)(request))

    async def check_event(self, event: Event) -> Event:
        """A publish step."""
        await self._require([Need("publish", event.attributes["type"])])
        return event

    async def check_ack(self, delivery_id: str, fields: Fields) -> None:
        await self._require([Need("delivery", delivery_id)])
        for field, needs_of in IN_AN_ACK.items():
            value: Raw = fields.get(field, NULL)
            if value != NULL:
                await self._require(needs_of(value))

    async def _require(self, needs: Iterable[Need]) -> None:
        for need in dict.fromkeys(needs):
            if need.right != "delivery":
                if not self._rights.has(*need):
                    raise await self._denial(need)
            elif subscription := await self._subscription_of(need.name):
                await self._require([Need("subscriptions", subscription)])

    async def _subscription_of(self, delivery_id: str) -> str | None:
        """None if no call with this id can have an effect."""
        if claim := self._handouts.claim(delivery_id):
            return claim.subscription
        await self._kernel.gate.require_redis()
        return await self._kernel.scripts.call(_SUBSCRIPTION_OF, {"id": delivery_id})

    async def _denial(self, need: Need) -> Forbidden:
        facts = {"right": need.right, "resource": str(need.name)[:_RECORDED_CHARACTERS]}
        try:
            await self._kernel.scripts.call(_RECORD, facts)
        except OUTAGES:
            log.warning("a call was forbidden while that could not be audited", extra=facts)
        agent, name = shown(self._kernel.agent), shown(str(need.name))
        return Forbidden(f"The policy of {agent} does not allow {name} under '{need.right}'.", right=need.right)
