"""Moves what is bound for a peer out of Redis and the log, into its chain of packs. It needs no link.

Any sidecar may do this, also several at once: the chain's last pack says what has been moved.
"""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

import msgspec
from msgspec import Raw, Struct

from sidecar.core.errors import BackendUnavailable
from sidecar.core.kernel import Kernel
from sidecar.core.log.entries import Entry
from sidecar.core.namespace import random_id
from sidecar.core.nats.stream import Overtaken
from sidecar.messaging.artifacts.service import ArtifactService
from sidecar.messaging.regions import store
from sidecar.messaging.regions.attachments import MOST_FILES, Attacher
from sidecar.messaging.regions.cursors import Confirmed
from sidecar.messaging.regions.events import leaving
from sidecar.messaging.regions.models import Owner, Peer
from sidecar.messaging.regions.packs import Chain, Message, Owned, Pack
from sidecar.messaging.regions.peers import Peers

_MOST_EVENTS = 250
_MOST_EVENT_BYTES = 256 * 1024
_FENCE_DIGITS = 16
_TEXT_HEADER_BYTES = {0xD9: 2, 0xDA: 3, 0xDB: 5}  # by MessagePack's first byte; a short text has one


class _Queued(Struct, array_like=True):
    kind: str
    body: Raw
    owner: Owner = {}


_decode_queued = msgspec.msgpack.Decoder(_Queued).decode


def _bytes_of(text: Raw) -> bytes:
    """Lua packs any string as text, also one that is not UTF-8."""
    view = memoryview(text)
    return bytes(view[_TEXT_HEADER_BYTES.get(view[0], 1) :])


def _from_queue(item: Raw) -> Owned:
    data = _bytes_of(item)
    queued = _decode_queued(data[_FENCE_DIGITS:])
    return Owned(Message(queued.kind, _bytes_of(queued.body), int(data[:_FENCE_DIGITS])), queued.owner)


class Packer:
    def __init__(self, kernel: Kernel, peers: Peers, artifacts: ArtifactService, name: str) -> None:
        self.name = name
        self.chain = Chain(kernel, name)
        # The chain's first and last pack. Forgotten whenever either may be out of date.
        self.known_ends: tuple[Pack, Pack] | None = None
        self._logged = 0
        self._kernel = kernel
        self._peers = peers
        self._attacher = Attacher(artifacts)
        self._turn = asyncio.Lock()

    def forget(self) -> None:
        self.known_ends = None
        self._attacher.forget()

    async def ends(self) -> tuple[Pack, Pack]:
        async with self._turn:
            return self.known_ends or await self._load()

    def _peer(self) -> Peer:
        if peer := self._peers.active.get(self.name):
            return peer
        raise BackendUnavailable(f"The region {self.name} is not a peer.")

    async def _load(self) -> tuple[Pack, Pack]:
        kernel, peer = self._kernel, self._peer()
        await kernel.gate.require_open()
        await kernel.streams.open_regions(self._peers.stream_bytes)
        while not ((last := await self.chain.last()) and (first := await self.chain.at_or_after(1))):
            await self._begin(peer)
        self._logged = await self.logged_in(last)
        self.known_ends = first, last
        return self.known_ends

    async def _begin(self, peer: Peer) -> None:
        record = await self._kernel.scripts.call(store.READ, {"name": self.name})
        logged = min(record.logged or peer.since, (await self._kernel.log.info()).state.last_seq)
        pack = Pack(random_id()[:16], int(self._kernel.now() * 1000), logged=logged)
        if logged:
            # That entry may have been erased, and then the next one says when it was.
            entry = await self._kernel.log.stream.ask_leader(seq=logged, next_by_subj=">")
            pack.logged_at = (entry.time or 0) - 2e-6 * (entry.sequence > logged) if entry else self._kernel.now()
        with suppress(Overtaken):
            await self.chain.append(None, pack, [])

    async def logged_in(self, pack: Pack) -> int:
        """How far the log is packed. One that was cut or restored has other events at the same sequences."""
        stream = self._kernel.log.stream
        entry = await stream.ask_leader(seq=pack.logged) if pack.logged else None
        if entry and abs((entry.time or 0) - pack.logged_at) < 1e-5:
            return pack.logged
        return await stream.last_before(pack.logged_at + 1e-6, (await self._kernel.log.info()).state)

    async def pack(self, confirmed: Confirmed | None = None) -> tuple[Pack, Pack, list[Message]] | None:
        """Add a pack if anything waits. Returns the one before, the new one and its messages."""
        async with self._turn:
            while True:
                try:
                    return await self._pack(confirmed)
                except Overtaken:
                    self.forget()
                except BaseException:
                    self.forget()
                    raise

    async def flush(self) -> None:
        """Pack all that waits by now."""
        record = await self._kernel.scripts.call(store.READ, {"name": self.name})
        until = max(self._kernel.now() * 1e6, record.queued_until)  # fences are ahead of the clock after a rebuild
        self.forget()
        await self._kernel.log.info()
        while (packed := await self.pack()) and min(it.stamp for it in packed[2]) <= until:
            pass

    async def seal(self) -> None:
        """Have the chain end in a pack, so that each parcel so far is either in it or never will be."""
        async with self._turn:
            _, last = await self._load()
            self.forget()
            if await self.chain.ends_in_parcel():
                with suppress(Overtaken):
                    await self.chain.append(last, self._following(last), [])

    def _following(self, last: Pack) -> Pack:
        pack = Pack(last.origin, max(int(self._kernel.now() * 1000), last.time + 1), last.time)
        pack.packed, pack.logged, pack.logged_at = last.packed, last.logged, last.logged_at
        return pack

    async def _pack(self, confirmed: Confirmed | None) -> tuple[Pack, Pack, list[Message]] | None:
        if not (taken := await self._take(confirmed)):
            return None
        peer, (first, last) = self._peer(), self.known_ends or await self._load()
        pack = self._following(last)
        # The chain may have been read again meanwhile, and end in another sidecar's pack.
        messages = [it for it in map(_from_queue, taken.items) if it.message.stamp > last.packed]
        if messages:
            pack.packed = messages[-1].message.stamp
        logged = await self._add_events(pack, messages, max(self._logged, taken.logged))
        if not messages:
            self._logged = logged
            return None
        end = last.bytes + sum(it.message.size for it in messages)
        if end - first.bytes > peer.max_bytes:
            first = await self._drop_confirmed(peer, first, end, taken.confirmed)
            await self._peers.make_room(self.name, end - first.bytes)
        await self.chain.append(last, pack, messages)
        self.known_ends, self._logged = (first, pack), logged
        return last, pack, [it.message for it in messages]

    async def _drop_confirmed(self, peer: Peer, first: Pack, end: int, confirmed: str | None) -> Pack:
        """Drop confirmed packs until the chain would take half of the limit."""
        through = msgspec.json.decode(confirmed or "{}", type=Confirmed).sequence

        def may_go(pack: Pack) -> bool:
            return end - pack.bytes > peer.max_bytes / 2

        if first.sequence < through:
            first = await self.chain.trim(first, through, may_go)
            # One large pack may be all that is in the way.
            if end - first.bytes > peer.max_bytes:
                first = await self.chain.trim(first, through, lambda _: True)
        return first

    async def _take(self, confirmed: Confirmed | None) -> store.Taken | None:
        suspected = None
        while True:
            first, last = self.known_ends or await self._load()
            args = {
                "name": self.name,
                "origin": last.origin,
                "packed": last.packed,
                "bytes": last.bytes,
                "kept_from": first.bytes,
                "logged": self._logged,
                "epoch": self._kernel.scripts.epoch,
                "confirmed": confirmed and msgspec.json.encode(confirmed).decode(),
                # The chain was read again after Redis had shown a later pack, and still ends here.
                "is_lost": last.id == suspected,
            }
            taken = await self._kernel.scripts.call(store.TAKE, args)
            if taken and taken.is_ahead:
                suspected = last.id
                self.forget()
            elif not (taken and taken.is_dropping):
                return taken

    async def _add_events(self, pack: Pack, messages: list[Owned], after: int) -> int:
        """Returns how far the log has been read."""
        through, size, files, room = self._kernel.log.highest_seen, 0, 0, len(messages) + _MOST_EVENTS
        async with aclosing(self.events(after, through)) as entries:
            async for entry in entries:
                messages.append(leaving(entry, await self._attacher.contents(entry)))
                pack.logged, pack.logged_at = entry.sequence, entry.logged_at or 0
                size, files = size + messages[-1].message.size, files + len(messages[-1].message.artifacts)
                if len(messages) == room or size >= _MOST_EVENT_BYTES or files >= MOST_FILES:
                    return entry.sequence
        return max(after, through)

    async def events(self, after: int, through: int) -> AsyncGenerator[Entry, None]:
        """Those that go to this peer. One from another region, or for one subscription alone, never does."""
        if patterns := self._peers.patterns.get(self.name):
            async with aclosing(self._kernel.log.scan(after, through, patterns.covering())) as entries:
                async for entry in entries:
                    if entry.head and not (entry.to or entry.head.region) and patterns.match(entry.head.type):
                        yield entry

    async def expire(self, confirmed: Confirmed) -> None:
        """Drop what the peer has confirmed and was packed longer ago than the retention."""
        async with self._turn:
            first, last = self.known_ends or await self._load()
            limit = (self._kernel.now() - self._peer().retention) * 1000
            if first.sequence < confirmed.sequence and first.time < limit:
                second = await self.chain.at_or_after(first.sequence + 1)
                if second and second.time < limit:
                    self.known_ends = await self.chain.trim(first, confirmed.sequence, lambda it: it.time < limit), last
