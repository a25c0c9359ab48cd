"""Waiting, at any sidecar, for a delivery to be cancelled, replaced, settled or suspended."""

import asyncio
from contextlib import suppress
from functools import partial

from sidecar.core.formats.limits import WAIT_SECONDS
from sidecar.core.kernel import Kernel
from sidecar.core.tasks.background import outlast_outages
from sidecar.messaging.queues import store
from sidecar.messaging.queues.models import DeliveryLost

_DRAINING_CHECK_SECONDS = 0.5


class Losses:
    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel

    async def watch(self, delivery_id: str, wait: float) -> str:
        """The delivery's state once `wait` has passed. Raises `DeliveryLost` as soon as it is."""
        args = {"id": delivery_id, "watch": wait > 0}

        async def state() -> str:
            await self._kernel.gate.require_redis()
            found = await self._kernel.scripts.call(store.WATCH_DELIVERY, args)
            if found in ("claimed", "expired"):
                args["has_waited"] = True
                return found
            raise DeliveryLost(reason=found) if found else DeliveryLost

        async def check() -> None:
            await state()

        if wait:
            await self._kernel.waiters.until(f"delivery:{delivery_id}", check, wait)
        return await state()

    async def until_lost(self, delivery_id: str) -> None:
        """Return once the delivery is lost, however long that takes and whatever outages come between."""
        with suppress(DeliveryLost):
            while True:
                await outlast_outages(partial(self.watch, delivery_id, WAIT_SECONDS))
                if self._kernel.draining:  # waits end at once now
                    await asyncio.sleep(_DRAINING_CHECK_SECONDS)
