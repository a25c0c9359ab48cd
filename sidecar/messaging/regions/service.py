"""What any sidecar does for the links, whether or not it carries one. The rest is imported on first use."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from sidecar.core.errors import NotFound, StorageFull
from sidecar.core.formats.names import shown
from sidecar.core.kernel import Kernel
from sidecar.core.tasks.background import happens_within
from sidecar.core.tasks.ticker import Tick
from sidecar.messaging.artifacts.service import ArtifactService
from sidecar.messaging.regions import store
from sidecar.messaging.regions.models import NAME, Kind, Owner, PeerStatus, Regions
from sidecar.messaging.regions.peers import Peers

if TYPE_CHECKING:
    from sidecar.messaging.regions.packing import Packer

_SNAPSHOT_RENEW_SECONDS = 2


class RegionService:
    def __init__(self, kernel: Kernel, peers: Peers, kinds: Sequence[Kind], artifacts: ArtifactService) -> None:
        self._artifacts = artifacts
        self._kernel = kernel
        self._peers = peers
        self._kinds = kinds
        self._packers: dict[str, Packer] = {}
        self._snapshots: set[str] = set()

    def packer(self, name: str) -> "Packer":
        from sidecar.messaging.regions.packing import Packer

        if name not in self._packers:
            self._packers[name] = Packer(self._kernel, self._peers, self._artifacts, name)
        return self._packers[name]

    async def _refresh(self) -> bool:
        if is_used := await self._kernel.formats.has_been_used(NAME):
            await self._peers.definitions.reload()
        return is_used

    async def pack_all(self) -> int:
        """Returns a sequence in the outgoing stream, up to which it has all that was sent so far."""
        await self._refresh()
        ends = []
        for packer in map(self.packer, self._peers.names):
            await packer.flush()
            ends.append((await packer.ends())[1].sequence)
        return max(ends, default=0)

    async def erase(self, covers: Callable[[list[tuple[Owner, int]]], Awaitable[list[bool]]]) -> int:
        """Remove the messages, held or kept, that are covered by owner and sequence. Returns the number of parcels."""
        await self._refresh()
        erased = 0
        for packer in map(self.packer, self._peers.names):
            await packer.flush()
            await packer.seal()
            await packer.chain.erase_strays()
            async for parcels in packer.chain.owned_parcels():
                verdicts = await covers([(it.owner, sequence) for it, sequence in parcels])
                covered = [it for (it, _), is_covered in zip(parcels, verdicts, strict=True) if is_covered]
                await self._kernel.streams.regions.erase([chunk for it in covered for chunk in it.chunks])
                erased += len(covered)
        return erased

    async def list(self) -> Regions:
        if not await self._refresh():
            return Regions(None, [])
        known = sorted(self._peers.definitions.by_name)
        return Regions(self._peers.region, [*await asyncio.gather(*map(self._status, known))])

    async def _status(self, name: str) -> PeerStatus:
        from sidecar.messaging.regions.status import status_of

        peer = self._peers.active.get(name)
        return await status_of(self._kernel, self.packer(name), peer) if peer else PeerStatus(name, retired=True)

    async def set_retired(self, name: str, retired: bool) -> PeerStatus:
        if not await self._refresh():
            raise NotFound(f"There is no region {shown(name)}: this namespace has no peers.")
        packer = self.packer(name)
        if name in self._peers.definitions.by_name and name not in self._peers.active:
            await packer.chain.remove()  # its carrier may have added a last pack, or an earlier call have died
        since = (await self._kernel.log.info()).state.last_seq
        await self._kernel.scripts.call(store.RETIRE, {"name": name, "retired": retired, "since": since})
        if retired:
            await packer.chain.remove()
        await self._refresh()
        return await self._status(name)

    async def pack_now(self, name: str) -> None:
        await self._peers.definitions.reload()
        if name in self._peers.active:
            await self.packer(name).flush()

    async def reconcile(self, tick: Tick) -> None:
        """Without a carrier, events would hold the log."""
        if tick.report.upkeep:
            for name in self._peers.names:
                with suppress(StorageFull):  # which must not hold up the other peers
                    await self.packer(name).flush()

    async def send_snapshots(self, name: str) -> None:
        if name in self._snapshots:
            return
        self._snapshots.add(name)
        is_over = asyncio.Event()
        self._kernel.background.errand(self._keep_snapshot(name, is_over))
        try:
            request = await self._kernel.scripts.call(store.TEND_SNAPSHOT, {"name": name})
            while request:
                for kind in self._kinds:
                    if kind.snapshot:
                        await kind.snapshot(name)
                request = await self._kernel.scripts.call(store.TEND_SNAPSHOT, {"name": name, "sent": request})
        finally:
            is_over.set()
            self._snapshots.remove(name)

    async def _keep_snapshot(self, name: str, is_over: asyncio.Event) -> None:
        while not await happens_within(is_over, _SNAPSHOT_RENEW_SECONDS):
            await self._kernel.scripts.call(store.TEND_SNAPSHOT, {"name": name})
