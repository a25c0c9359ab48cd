"""Takes in other regions' messages about global spaces, and serves their timers."""

import logging

from sidecar.core.kernel import Kernel
from sidecar.core.log.definitions import Definitions
from sidecar.core.redis.script_protocol import Script
from sidecar.core.tasks.ticker import Tick
from sidecar.messaging.regions.rights import PeerRights
from sidecar.work.state.models import GLOBAL_SPACES, SPACES, Scope, SpaceSettings

log = logging.getLogger(__name__)

_TEND = Script("tend_global_space", bool)
_SHARE = Script("share_space", bool)
_END_REVIEW: Script[str | None] = Script("end_review", str | None)


class GlobalSpaces:
    def __init__(self, kernel: Kernel, spaces: Definitions[SpaceSettings], rights: PeerRights) -> None:
        self._kernel = kernel
        self._spaces = spaces
        self._rights = rights
        self._has_reviewed = False
        kernel.signals.on("space_warning", self._warn)

    def _warn(self, warning: tuple[str, str]) -> None:
        log.warning("a global space needs attention", extra={"space": warning[0], "reason": warning[1]})

    async def prepare(self, region: str, body: bytes) -> object:
        from sidecar.work.global_spaces.messages import Change, Unshared, read_message

        message = read_message(body)
        space, rights = message.space, self._rights[region]
        value: object = message
        # To say that a space is not shared takes no right. Else the side that has it would send and wait for ever.
        if not rights.may(SPACES(space)):
            known = self._spaces.by_name.get(space)
            if isinstance(message, Unshared):
                value = Unshared(space=space)
            elif known and known.scope is Scope.GLOBAL:
                await rights.require([SPACES(space)])
            elif isinstance(message, Change):
                return None
            else:
                value = {"type": "forbidden", "space": space}
        await self._kernel.formats.require(GLOBAL_SPACES)
        return value

    async def share(self, region: str | None = None) -> None:
        """Exchange snapshots with a region; by default, with each that is out of step."""
        if not await self._kernel.formats.has_been_used(GLOBAL_SPACES):
            return
        await self._spaces.reload()
        for space in [name for name, it in self._spaces.by_name.items() if it.scope is Scope.GLOBAL]:
            await self._kernel.scripts.call(_SHARE, {"space": space, "region": region})

    async def on_tick(self, _: Tick) -> None:
        """Once, since this sidecar's settings may allow a peer what was refused before."""
        if not self._has_reviewed:
            if self._kernel.formats.is_in_use(GLOBAL_SPACES):
                await self.share()
            self._has_reviewed = True

    async def review(self, _: str) -> None:
        peers = None
        while (peers := await self._kernel.scripts.call(_END_REVIEW, {"peers": peers})) is not None:
            await self.share()

    async def tend(self, space: str) -> None:
        while await self._kernel.scripts.call(_TEND, {"space": space}):
            pass

    async def fold(self, space: str) -> None:
        from sidecar.work.global_spaces.folds import fold_all

        await fold_all(self._kernel.scripts, space)
