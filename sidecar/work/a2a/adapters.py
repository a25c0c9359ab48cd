"""Builds each direction on its first use, so that a sidecar which has none imports none."""

from functools import cached_property
from typing import TYPE_CHECKING

import aiohttp

from sidecar.api.services import Services
from sidecar.core.kernel import Kernel
from sidecar.core.tasks.ticker import Tick
from sidecar.messaging.queues.models import Delivery
from sidecar.messaging.transports.callback_post import Target, Verdict
from sidecar.messaging.transports.callbacks import Callbacks

if TYPE_CHECKING:
    from sidecar.work.a2a.delegating import Delegator
    from sidecar.work.a2a.server import Server


class Adapters:
    def __init__(self, kernel: Kernel, services: Services, callbacks: Callbacks) -> None:
        self._kernel = kernel
        self._services = services
        self._callbacks = callbacks
        kernel.signals.on("a2a_cancel", self._pass_cancels_on)

    @cached_property
    def server(self) -> "Server":
        from sidecar.work.a2a.server import Server

        return self._services.call(Server)

    @cached_property
    def _delegator(self) -> "Delegator":
        from sidecar.work.a2a.delegating import Delegator

        return self._services.call(Delegator)

    async def work(self, session: aiohttp.ClientSession, target: Target, delivery: Delivery) -> Verdict:
        return await self._delegator.work(session, target, delivery)

    async def on_tick(self, _: Tick) -> None:
        for name in self._callbacks.names:
            self._pass_cancels_on(name)

    def _pass_cancels_on(self, subscription: str) -> None:
        target = self._callbacks.target_of(subscription)
        if target and target.is_a2a:
            self._kernel.background.errand(self._delegator.pass_cancels_on(subscription, target))
