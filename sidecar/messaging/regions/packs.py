"""The outgoing stream. For each peer it has a chain of packs, which is all that a link's sender needs to know.

A pack is a small record, appended on condition that it follows the last. Its messages are stored ahead of it, in one
parcel for each owner, so that an erasure can remove some and leave the chain whole.
"""

from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from typing import NamedTuple

import msgspec
from msgspec import Struct

from sidecar.core.errors import OUTAGES
from sidecar.core.kernel import Kernel
from sidecar.core.nats.stream import OVERHEAD_BYTES, Overtaken
from sidecar.core.nats.stream import Message as Stored
from sidecar.messaging.regions.models import Owner

_PARCELS_AT_ONCE = 128
_HEADER_BYTES = 4096


class Message(Struct, array_like=True, omit_defaults=True):
    kind: str
    body: bytes
    stamp: int  # a fence, or for an event the microsecond at which it was logged
    artifacts: list[bytes] = []  # an event's

    @property
    def size(self) -> int:
        return len(self.body) + sum(map(len, self.artifacts))


class Parcel(Struct, array_like=True):
    owner: Owner
    chunks: list[int]  # sequences


class Pack(Struct):
    origin: str  # picked at random for a chain's first pack, which is empty
    time: int  # in milliseconds, and later than the one before
    previous: int = 0  # the time of the one before
    size: int = 0
    # The messages and the stored bytes of the chain so far.
    count: int = 0
    bytes: int = 0
    # The last message from Redis, and the last event, that the chain has.
    packed: int = 0
    logged: int = 0
    logged_at: float = 0
    parcels: list[Parcel] = []
    sequence: int = 0  # known once it is stored

    @property
    def id(self) -> str:
        """A restored stream uses its sequences again."""
        return f"{self.sequence} {self.time} {self.origin}"

    @property
    def chunks(self) -> list[int]:
        return [chunk for parcel in self.parcels for chunk in parcel.chunks]


class Owned(NamedTuple):
    message: Message
    owner: Owner


_encode = msgspec.msgpack.Encoder().encode
_decode_pack = msgspec.msgpack.Decoder(Pack).decode
_decode_parcel = msgspec.msgpack.Decoder(list[tuple[int, Message]]).decode


class Chain:
    def __init__(self, kernel: Kernel, peer: str) -> None:
        self._nats = kernel.nats
        self._stream = kernel.streams.regions
        self._subjects = kernel.namespace.subject(f"out.{peer}.")

    async def last(self) -> Pack | None:
        return _pack(await self._stream.ask_leader(last_by_subj=self._subjects + "pack"))

    async def at_or_after(self, sequence: int) -> Pack | None:
        return _pack(await self._stream.find(max(sequence, 1), self._subjects + "pack"))

    async def all(self) -> AsyncIterator[Pack]:
        """Those that it has now. A busy link may add packs faster than a caller reads them."""
        sequence, last = 0, await self.last()
        while last and sequence < last.sequence and (pack := await self.at_or_after(sequence + 1)):
            sequence = pack.sequence
            yield pack

    async def owned_parcels(self) -> AsyncIterator[list[tuple[Parcel, int]]]:
        """In pages, each with its pack's sequence."""
        page: list[tuple[Parcel, int]] = []
        async for pack in self.all():
            page += [(it, pack.sequence) for it in pack.parcels if it.owner]
            if len(page) >= _PARCELS_AT_ONCE:
                yield page
                page = []
        if page:
            yield page

    async def append(self, last: Pack | None, pack: Pack, messages: list[Owned]) -> Pack:
        """Store `pack`, filled in with these messages. Raises `Overtaken` if `last` is not the last any more."""
        by_owner: dict[tuple[tuple[str, str], ...], list[tuple[int, Message]]] = {}
        for position, (message, owner) in enumerate(messages):
            by_owner.setdefault(tuple(owner.items()), []).append((position, message))
        step = self._nats.max_payload - _HEADER_BYTES
        parcels = [[it[at : at + step] for at in range(0, len(it), step)] for it in map(_encode, by_owner.values())]
        chunks = [chunk for parcel in parcels for chunk in parcel]
        receipts = iter(await self._stream.append_all([(self._subjects + "parcel", it, None) for it in chunks]))
        pack.parcels = [
            Parcel(dict(owner), [next(receipts).seq for _ in parcel])
            for owner, parcel in zip(by_owner, parcels, strict=True)
        ]
        pack.size = len(messages)
        if last:
            pack.count = last.count + pack.size
            pack.bytes = last.bytes + sum(len(it) + OVERHEAD_BYTES for it in (*chunks, _encode(pack)))
        expected = {"Nats-Expected-Last-Subject-Sequence": str(last.sequence if last else 0)}
        if last:
            # A cluster of NATS 2.9 checks that before it replicates, so two writers may both pass. It checks ids after.
            expected["Nats-Msg-Id"] = last.id
        try:
            (receipt,) = await self._stream.append_all([(self._subjects + "pack", _encode(pack), expected)])
            if receipt.duplicate:
                raise Overtaken
        except Overtaken:
            with suppress(*OUTAGES):
                await self._stream.erase(pack.chunks)
            raise
        pack.sequence = receipt.seq
        return pack

    async def ends_in_parcel(self) -> bool:
        """Its writer is about to append a pack, or has died before it could."""
        last = await self.last()
        return last is not None and await self._stream.find(last.sequence, self._subjects + "parcel") is not None

    async def erase_strays(self) -> None:
        """A sidecar that dies between its parcels and their pack leaves copies whose owner nothing names."""
        after = 0
        async for pack in self.all():
            await self._stream.erase(await self._strays(after, pack))
            after = pack.sequence

    async def _strays(self, after: int, pack: Pack) -> list[int]:
        """The chunks between the pack before and this one that it does not name. No later pack can."""
        named, found, at = set(pack.chunks), [], after + 1
        while at < pack.sequence:
            if at not in named:
                chunk = await self._stream.find(at, self._subjects + "parcel")
                at = chunk.sequence if chunk else pack.sequence
                if at < pack.sequence and at not in named:
                    found.append(at)
            at += 1
        return found

    async def messages(self, pack: Pack) -> list[Message | None]:
        """None stands for one that was erased."""
        found = iter(await self._stream.get_all(pack.chunks))
        messages: list[Message | None] = [None] * pack.size
        for parcel in pack.parcels:
            chunks = [next(found) for _ in parcel.chunks]
            if None not in chunks:
                for position, message in _decode_parcel(b"".join(it.body for it in chunks if it)):
                    messages[position] = message
        return messages

    async def trim(self, first: Pack, through: int, may_go: Callable[[Pack], bool]) -> Pack:
        """Drop the first packs that may go, up to this sequence. The last of them stays, without its messages."""
        high = through
        while first.sequence < high:
            middle = (first.sequence + high + 1) // 2
            pack = await self.at_or_after(middle)
            if pack and pack.sequence <= high and may_go(pack):
                first = pack
            else:
                high = middle - 1
        await self._stream.purge(self._subjects + ">", below=first.sequence)
        return first

    async def remove(self) -> None:
        await self._stream.purge(self._subjects + ">")


def _pack(stored: Stored | None) -> Pack | None:
    return msgspec.structs.replace(_decode_pack(stored.body), sequence=stored.sequence) if stored else None
