"""The namespace's region and peers, which every sidecar knows, also one whose own settings name none."""

import logging

import msgspec

from sidecar.core.errors import InvalidRequest, StorageFull
from sidecar.core.formats.names import check_region, unknown
from sidecar.core.formats.patterns import Patterns
from sidecar.core.kernel import Kernel
from sidecar.core.log.definitions import Definitions
from sidecar.core.nats.sizes import describe_size
from sidecar.core.redis.script_protocol import Script
from sidecar.core.tasks.ticker import Tick
from sidecar.messaging.events.models import Event
from sidecar.messaging.regions.models import NAME, Peer
from sidecar.messaging.regions.settings import PeerSettings

log = logging.getLogger(__name__)

_PUT = Script("put_region", bool)
_NOTE_EXCESS = Script("note_region_excess", bool)
# Beyond a peer's limit, this leaves room for what is under way and for the results of work that was taken on.
_SHARE_OF_LIMIT = 1.25
_SLACK_BYTES = 8 * 1024 * 1024
_GROWTH_BYTES = 4 * 1024 * 1024


class Peers:
    def __init__(self, kernel: Kernel, own_region: str | None) -> None:
        self.definitions = Definitions("region", _parse, kernel.scripts, kernel.signals, kernel.background)
        self.active: dict[str, Peer] = {}
        self.patterns: dict[str, Patterns] = {}
        self._kernel = kernel
        self._own_region = own_region
        self.definitions.on_change.append(self._index)

    def _index(self, _: str | None) -> None:
        self.active = {name: peer for name, peer in sorted(self.definitions.by_name.items()) if not peer.retired}
        self.patterns = {name: Patterns(peer.send.split()) for name, peer in self.active.items()}

    @property
    def names(self) -> list[str]:
        return list(self.active)

    @property
    def region(self) -> str | None:
        return next((peer.home for peer in (*self.active.values(), *self.definitions.by_name.values())), None)

    @property
    def stream_bytes(self) -> int:
        return sum(map(_room_of, self.active.values())) + _SLACK_BYTES

    async def make_room(self, name: str, size: int) -> None:
        """Grow the stream if a peer's packs need it. What was accepted must leave the log, or that would fill up."""
        peer = self.active.get(name)
        if not peer or size <= _room_of(peer):
            return
        more = size - _room_of(peer) + _GROWTH_BYTES
        try:
            await self._kernel.streams.open_regions(self.stream_bytes + more)
        except StorageFull:
            detail = f"NATS has no room to hold more for the region {name}. Raise max_file_store, or mend the link."
            raise StorageFull(detail) from None
        # Only now, since every sidecar sizes the stream by it.
        await self._kernel.scripts.call(_NOTE_EXCESS, {"name": name, "excess": peer.excess + more})
        await self.definitions.reload()

    async def reconcile(self, tick: Tick) -> None:
        if self._kernel.formats.is_in_use(NAME):
            await self.definitions.reconcile(tick)

    async def require(self, name: str) -> None:
        if name not in self.active:
            await self.definitions.reload()
        if name in self.definitions.by_name and name not in self.active:
            raise InvalidRequest(f"The region {name} has been retired.")
        if name not in self.active:
            raise InvalidRequest(unknown("region", name, self.active))

    async def declare(self, given: str, settings: PeerSettings, only_if_absent: bool) -> None:
        name, since = check_region(given), (await self._kernel.log.info()).state.last_seq
        peer = Peer(
            str(self._own_region), " ".join(settings.send), int(settings.max_bytes), float(settings.retention), since
        )
        if not await self._kernel.scripts.call(_PUT, {"name": name, "peer": peer, "only_if_absent": only_if_absent}):
            log.warning("the settings name a region that is retired, and it stays so", extra={"region": name})
        await self.definitions.reload()
        try:
            await self._kernel.streams.open_regions(self.stream_bytes)
        except StorageFull as error:
            reserved = describe_size(self.stream_bytes)
            raise StorageFull(f"{error.detail} It reserves {reserved}; lower the regions' max_bytes.") from None

    async def require_room(self, event: Event) -> Event:
        """The publish step."""
        for name, peer in self.active.items():
            if peer.full and self.patterns[name].match(event.attributes["type"]):
                detail = f"Too much is held for the region {name}. Mend its link, raise its max_bytes, or retire it."
                raise StorageFull(detail, region=name)
        return event


def _room_of(peer: Peer) -> int:
    return int(peer.max_bytes * _SHARE_OF_LIMIT) + peer.excess


def _parse(_: str, text: str) -> Peer:
    return msgspec.json.decode(text, type=Peer)
