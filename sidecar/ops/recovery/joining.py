"""What a sidecar does before it dispatches from a Redis that may have lost writes. See `witnesses.lua`."""

from contextlib import suppress

import msgspec
from msgspec import Struct

from sidecar.core import timing
from sidecar.core.errors import StorageFull
from sidecar.core.kernel import Kernel
from sidecar.core.redis.script_protocol import Script
from sidecar.messaging.queues.upkeep import read_checkpoint
from sidecar.ops.audit.service import AuditService

_LAST_JOIN = "joined"


class Evidence(Struct):
    """What JetStream knows of Redis's past."""

    fence_ceiling: int  # no fence so far is higher
    last_join: int  # the fence of the last sidecar to join
    has_history: bool


class _Joined(Struct):
    needs_evidence: bool
    fence: int | None = None


_JOIN = Script("join_term", _Joined, ungated=True)
_LEAVE = Script("leave_term", bool)


class Joining:
    def __init__(self, kernel: Kernel, audit: AuditService) -> None:
        self._scripts = kernel.scripts
        self._copies = kernel.copies
        self._stream = kernel.streams.copies
        self._audit = audit
        self._unnoted: int | None = None

    async def join(self) -> None:
        joined = await self._scripts.call(_JOIN, {})
        if joined.needs_evidence:
            joined = await self._scripts.call(_JOIN, {"evidence": await self.evidence()})
        self._unnoted = joined.fence or self._unnoted
        if self._unnoted:
            with suppress(StorageFull):  # the backlog must still be worked off
                await self._copies.write_note(_LAST_JOIN, msgspec.json.encode(self._unnoted))
            self._unnoted = None

    async def leave(self) -> None:
        await self._scripts.call(_LEAVE)

    async def evidence(self) -> Evidence:
        has_history, last_join, noted = bool((await self._stream.require_info()).state.messages), 0, 0
        if has_history:
            last_join = msgspec.json.decode(await self._copies.read_note(_LAST_JOIN) or b"0", type=int)
            noted = max(last_join, (await read_checkpoint(self._copies)).taken)
        # The margin also covers fences that are ahead of the clock, and so have counted up from a noted one.
        ceiling = max(noted, await self._fence_by_the_trail()) + int(timing.FENCE_MARGIN_SECONDS * 1e6)
        return Evidence(ceiling, last_join, has_history)

    async def _fence_by_the_trail(self) -> int:
        """Fences follow a clock, so those that the trail lacks exceed its last by no more than the time since."""
        last = await self._audit.last_fence()
        if last is None:
            return 0
        fence, stored_at = last
        with suppress(StorageFull):
            fence += int(max(0, await self._copies.write_note("clock", b"") - stored_at) * 1e6)
        return fence
