"""Keeps one pump running for each callback subscription that this agent declared."""

import logging
from collections.abc import Sequence

import aiohttp

from sidecar.api.policy.enforcer import Enforcer
from sidecar.core.kernel import Kernel
from sidecar.messaging.queues.models import SUBSCRIPTIONS, Delivery
from sidecar.messaging.queues.service import Queues
from sidecar.messaging.queues.settings import CallbackProtocol
from sidecar.messaging.transports.callback_post import OutsideAgents, Target, Verdict, post
from sidecar.messaging.transports.callback_pump import Pump

log = logging.getLogger(__name__)


class Callbacks:
    def __init__(self, kernel: Kernel, queues: Queues, enforcer: Enforcer, outside: Sequence[OutsideAgents]) -> None:
        self._outside = outside
        self._enforcer = enforcer
        self._kernel = kernel
        self._queues = queues
        self._definitions = queues.subscriptions.definitions
        self._pumps: dict[str, Pump] = {}
        self._definitions.on_change.append(self._follow_definitions)

    @property
    def names(self) -> list[str]:
        return list(self._pumps)

    def target_of(self, name: str) -> Target | None:
        """None unless this sidecar makes the subscription's callbacks."""
        return self._own_callback(name) if name in self._pumps else None

    async def _call(self, session: aiohttp.ClientSession, target: Target, delivery: Delivery) -> Verdict:
        return await (self._outside[0].call if target.is_a2a else post)(session, target, delivery)

    def _follow_definitions(self, changed: str | None) -> None:
        for name in {*self._pumps, *self._definitions.by_name} if changed is None else {changed}:
            callback = self._own_callback(name)
            pump = self._pumps.get(name)
            if pump:
                pump.redirect(callback)
            elif callback:
                pump = self._pumps[name] = Pump(self._kernel, self._queues, name, callback, self._call)
                self._kernel.background.loop(self._run(name, pump))

    async def _run(self, name: str, pump: Pump) -> None:
        await pump.run()
        del self._pumps[name]
        if not self._kernel.draining:
            self._follow_definitions(name)

    def _own_callback(self, name: str) -> Target | None:
        subscription = self._definitions.by_name.get(name)
        if subscription is None or subscription.agent != self._kernel.agent:
            return None
        callback = subscription.settings["callback"]
        if callback and not self._queues.subscriptions.may_call(callback["url"]):
            log.warning("not calling back: the host is not in SIDECAR_CALLBACK_HOSTS", extra={"subscription": name})
            return None
        if callback and not self._enforcer.may(SUBSCRIPTIONS(name)):
            log.warning("not calling back: the policy does not list the subscription", extra={"subscription": name})
            return None
        if not callback:
            return None
        is_a2a, record = callback.get("protocol") == CallbackProtocol.A2A, subscription.record
        return Target(callback["url"], callback["concurrency"], record.secret, is_a2a, record.token)

    def stop(self) -> None:
        """Abandon the calls that are still open, and give their deliveries back."""
        for pump in self._pumps.values():
            pump.abandon()
