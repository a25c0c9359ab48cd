"""Calls of other regions, from any sidecar. Most sidecars make none, so the rest of this package is imported late."""

import time
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

from sidecar.api.assembly import Assembly
from sidecar.api.call import Answer, Call, Undo
from sidecar.api.operation import Operation
from sidecar.api.travel import Travel
from sidecar.core.errors import BackendUnavailable, InvalidRequest
from sidecar.core.kernel import Kernel
from sidecar.messaging.regions.connections import Connections
from sidecar.messaging.regions.peers import Peers
from sidecar.messaging.regions.procedures import CLOCK, Procedure, read_answer
from sidecar.messaging.regions.rights import PeerRights

if TYPE_CHECKING:
    from sidecar.messaging.regions.calls.routing import Router

A = TypeVar("A")
R = TypeVar("R")


class Calls(Travel):
    def __init__(
        self, kernel: Kernel, assembly: Assembly, connections: Connections, peers: Peers, rights: PeerRights
    ) -> None:
        self._for_router = (kernel, assembly, connections, peers, rights)
        self._connections = connections
        self._peers = peers
        self._meter = kernel.meter

    @cached_property
    def _router(self) -> "Router":
        from sidecar.messaging.regions.calls.routing import Router

        return Router(*self._for_router)

    async def serve(self) -> None:
        """Take the peers' calls, and those of this region's sidecars that have no `regions`."""
        await self._router.listen()

    async def is_home(self, region: str) -> bool:
        if self._peers.region is None:
            await self._peers.definitions.reload()  # this sidecar may have only just started
        if region == (self._peers.region or self._connections.region):
            return True
        # The settings may name a peer that the namespace has yet to learn of.
        if region in self._peers.definitions.by_name or region not in self._connections.links:
            await self._peers.require(region)
        return False

    async def call(self, region: str, procedure: Procedure[A, R], arguments: A) -> R:
        return (await self.call_with_undo(region, procedure, arguments))[0]

    async def call_with_undo(self, region: str, procedure: Procedure[A, R], arguments: A) -> tuple[R, Undo | None]:
        if await self.is_home(region):
            raise InvalidRequest(f"{region} is this region, and not another.")
        began, outcome = time.monotonic(), "answered"
        try:
            result, undo = await self._router.ask(region, procedure.name, arguments)
        except BackendUnavailable:
            outcome = "unavailable"
            raise
        finally:
            self._meter.observe("region_call_seconds", time.monotonic() - began, region, outcome)
        return read_answer(region, result, procedure.result), undo

    async def read_clock(self, region: str) -> float:
        """It needs nothing of this region's backends."""
        return read_answer(region, (await self._router.ask(region, CLOCK.name, None))[0], CLOCK.result)

    async def forward(self, region: str, operation: Operation, call: Call, body: bytes) -> Answer:
        from sidecar.messaging.regions.calls.operations import OPERATION, Forwarded

        answer, undo = await self.call_with_undo(region, OPERATION, Forwarded.of(operation, call, body))
        return Answer(answer.body, answer.status, answer.headers, undo)
