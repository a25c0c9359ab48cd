"""Beginning an erasure, and seeing it through."""

import asyncio
from functools import partial

from sidecar.core.errors import NotFound
from sidecar.core.kernel import Kernel
from sidecar.core.namespace import random_id
from sidecar.core.tasks.background import outlast_outages
from sidecar.ops.erasure import store
from sidecar.ops.erasure.models import NAME, PHASES, Erasure, ErasureRequest
from sidecar.ops.erasure.removing import Removal, Stores

_HEARTBEAT_SECONDS = 2


class ErasureService:
    def __init__(self, kernel: Kernel, stores: Stores) -> None:
        self._kernel = kernel
        self._scripts = kernel.scripts
        self._stores = stores
        self._under_way: set[str] = set()
        kernel.signals.on("erased", lambda _: kernel.log.recent.clear())

    async def begin(self, request: ErasureRequest, receipt: str | None) -> Erasure:
        request.check()
        await self._kernel.formats.require(NAME)
        await self._kernel.gate.require_open()
        names = {"run": request.run and str(request.run), "tenant": request.tenant and str(request.tenant)}
        args = {"id": random_id(), **names, "spaces": list(dict.fromkeys(map(str, request.spaces)))}
        begun = await self._scripts.call(store.BEGIN, args, receipt)
        # A receipt has the erasure as it began, and its timer may have taken it further since.
        removal = Removal(self._kernel, self._stores, await self.show(begun.id, 0))
        # Before the reply, so that nothing which the caller publishes after it is covered.
        if removal.erasure.phase == PHASES[0]:
            await removal.do_phase()
        self._kernel.background.errand(self.go_on(removal.erasure.id))
        return removal.erasure

    async def go_on(self, erasure_id: str) -> None:
        """Also serves the timer, by which another sidecar takes over from one that has died or met an outage."""
        if erasure_id in self._under_way:
            return
        self._under_way.add(erasure_id)
        heartbeat = self._kernel.background.errand(self._show_life(erasure_id))
        try:
            removal = Removal(self._kernel, self._stores, await self._hold(erasure_id))
            while not (removal.erasure.phase == "done" or removal.erasure.has_told):
                await removal.do_phase()
        finally:
            heartbeat.cancel()
            self._under_way.remove(erasure_id)

    async def _hold(self, erasure_id: str) -> Erasure:
        erasure = await self._scripts.call(store.READ, {"id": erasure_id, "is_working": True})
        assert erasure
        return erasure

    async def _show_life(self, erasure_id: str) -> None:
        while True:
            await asyncio.sleep(_HEARTBEAT_SECONDS)
            await outlast_outages(partial(self._hold, erasure_id))

    async def show(self, erasure_id: str, wait: float) -> Erasure:
        if not await self._kernel.formats.has_been_used(NAME):
            raise NotFound("There has been no erasure in this namespace.")

        async def read(if_done: bool) -> Erasure | None:
            await self._kernel.gate.require_open()
            return await self._scripts.call(store.READ, {"id": erasure_id, "if_done": if_done})

        done = await self._kernel.waiters.until(f"erasure:{erasure_id}", partial(read, True), wait) if wait else None
        erasure = done or await read(False)
        assert erasure
        return erasure
