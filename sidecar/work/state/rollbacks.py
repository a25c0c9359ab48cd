"""Where this sidecar last saw each space, so that it can tell when Redis has gone back in time."""

import asyncio
from collections import OrderedDict

from sidecar.core.errors import BackendUnavailable
from sidecar.core.kernel import Kernel
from sidecar.core.redis.script_protocol import Result
from sidecar.work.state import store
from sidecar.work.state.models import Position

_MOST_SPACES = 1000
_AT_ONCE = 100


class RollbackCheck:
    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._seen: OrderedDict[str, Position] = OrderedDict()
        kernel.signals.on("state_seen", self._on_seen)

    def _on_seen(self, seen: tuple[str, int, int]) -> None:
        space, revision, stamp = seen
        self._seen[space] = Position(revision, stamp)
        self._seen.move_to_end(space)
        if len(self._seen) > _MOST_SPACES:
            self._seen.popitem(last=False)

    def start(self, followed: dict[str, Position]) -> None:
        """Call it as an outage ends. Scripts run in order, so no write of this sidecar's can come before the check."""
        positions = [*followed.items(), *self._seen.items()]
        for first in range(0, len(positions), _AT_ONCE):
            try:
                result = self._kernel.scripts.submit(store.CHECK_SEEN, positions[first : first + _AT_ONCE])
            except BackendUnavailable:
                return  # the end of this outage starts another
            self._kernel.background.errand(self._finish(result))

    async def _finish(self, result: "asyncio.Future[Result]") -> None:
        await self._kernel.scripts.finish(store.CHECK_SEEN, await result)
