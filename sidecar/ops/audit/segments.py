"""The index's format.

A segment is an aligned stretch of 16, 256 or 4,096 blocks, with 1, 16 or 256 buckets. A bucket is a string of entries:
the CRC-32 of a field and its value, then the offset of a block that has them. A hash's top bits pick its bucket.
"""

import zlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from sidecar.ops.audit.blocks import Block

FIELDS = ("event", "run", "agent")  # the most selective first
FAN_OUT = 16
TOP_LEVEL = 2

_TOP_BLOCKS: int = FAN_OUT ** (TOP_LEVEL + 1)
_HASH_BYTES, _ENTRY_BYTES = 4, 6


def key_of(field: str, value: str) -> bytes:
    return zlib.crc32(f"{field}\n{value}".encode()).to_bytes(_HASH_BYTES)


def values_of(block: Block) -> set[tuple[str, str]]:
    return {(field, it) for record in block.records() for field in FIELDS if isinstance(it := record.get(field), str)}


def entries_of(block: Block, position: int) -> bytes:
    offset = ((position - 1) % _TOP_BLOCKS).to_bytes(_ENTRY_BYTES - _HASH_BYTES)
    return b"".join(sorted({key_of(*it) + offset for it in values_of(block)}))


class Segment(NamedTuple):
    level: int
    number: int

    @classmethod
    def holding(cls, position: int, level: int) -> "Segment":
        return cls(level, (position - 1) // FAN_OUT ** (level + 1))

    @property
    def buckets(self) -> int:
        return int(FAN_OUT**self.level)

    @property
    def positions(self) -> range:
        size = self.buckets * FAN_OUT
        return range(self.number * size + 1, (self.number + 1) * size + 1)

    def within(self, wanted: range) -> range:
        return range(max(self.positions.start, wanted.start), min(self.positions.stop, wanted.stop))

    def children(self, wanted: range) -> list["Segment"]:
        every = (Segment(self.level - 1, self.number * FAN_OUT + it) for it in range(FAN_OUT))
        return [child for child in every if child.within(wanted)]

    def bucket_of(self, key: bytes) -> int:
        return key[0] * self.buckets // 256

    def look_up(self, key: bytes, bucket: bytes) -> set[int]:
        """The positions of the blocks that may have the key."""
        base = (self.positions.start - 1) // _TOP_BLOCKS * _TOP_BLOCKS + 1
        found, at = set(), -1
        while (at := bucket.find(key, at + 1)) >= 0:
            if at % _ENTRY_BYTES == 0:
                found.add(base + int.from_bytes(bucket[at + _HASH_BYTES : at + _ENTRY_BYTES]))
        return found

    def merge(self, number: int, parts: Iterable[bytes]) -> dict[int, bytes]:
        """The 16 buckets that come of the children's buckets of this number."""
        merged = {number * FAN_OUT + it: bytearray() for it in range(FAN_OUT)}
        by_first_byte = [merged.get(self.bucket_of(bytes([it])), bytearray()) for it in range(256)]
        for part in parts:
            for at in range(0, len(part) - _ENTRY_BYTES + 1, _ENTRY_BYTES):
                by_first_byte[part[at]] += part[at : at + _ENTRY_BYTES]
        return {bucket: bytes(entries) for bucket, entries in merged.items()}


def covering(wanted: range, indexed: int) -> Iterator[Segment]:
    """The top-most segments that hold the wanted positions, as far as `indexed`."""
    position = wanted.start
    while position <= min(indexed, wanted.stop - 1):
        around = (Segment.holding(position, level) for level in range(TOP_LEVEL, -1, -1))
        segment = next(it for it in around if it.positions[-1] <= indexed)
        yield segment
        position = segment.positions.stop
