"""Checks the regions that tasks name."""

from collections.abc import Mapping

from sidecar.core.errors import InvalidRequest
from sidecar.core.formats.names import shown
from sidecar.messaging.regions.peers import Peers
from sidecar.work.runs.models import TaskRequest


class Placement:
    def __init__(self, peers: Peers) -> None:
        self._peers = peers

    async def check(self, tasks: Mapping[str, TaskRequest]) -> str | None:
        """Raises for an unknown region. Returns the name of this one."""
        for region, name in {task.region: name for name, task in tasks.items() if task.region}.items():
            try:
                if region != self._peers.region:
                    await self._peers.require(str(region))
            except InvalidRequest as error:
                if region != self._peers.region:  # which it may only now have learnt
                    raise InvalidRequest(f"'tasks': the 'region' of {shown(name)}: {error.detail}") from None
        return self._peers.region
