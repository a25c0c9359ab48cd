"""The audit stream's format.

A message is one gzipped block: a header line, then one JSON record a line. The header names the SHA-256 of the
previous block's uncompressed bytes, and the `seq` of this block's first record; the others count on from it.
"""

import gzip
import hashlib
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct

from sidecar.core.stream import Message


class Header(Struct):
    previous: str
    first_seq: int
    count: int
    # The clock-based id of the last item taken from Redis, by which a drainer knows what is here already.
    last_id: int


class ChainHead(Struct, frozen=True):
    """Where the chain ends."""

    position: int = 0  # in the stream
    hash: str = "0" * 64
    last_seq: int = 0
    last_id: int = 0


class Block:
    def __init__(self, content: bytes) -> None:
        self._content = content
        first_line, _, self._lines = content.partition(b"\n")
        self.header = msgspec.json.decode(first_line, type=Header)

    @classmethod
    def following(cls, head: ChainHead, lines: str, count: int, last_id: int) -> "Block":
        return cls(msgspec.json.encode(Header(head.hash, head.last_seq + 1, count, last_id)) + b"\n" + lines.encode())

    @classmethod
    def from_message(cls, message: Message) -> "Block":
        return cls(gzip.decompress(message.body))

    def to_body(self) -> bytes:
        return gzip.compress(self._content, compresslevel=1, mtime=0)

    def head_at(self, position: int) -> ChainHead:
        last_seq = self.header.first_seq + self.header.count - 1
        return ChainHead(position, hashlib.sha256(self._content).hexdigest(), last_seq, self.header.last_id)

    def records(self) -> Iterator[dict[str, Any]]:
        for seq, line in enumerate(self._lines.split(b"\n"), start=self.header.first_seq):
            yield {"seq": seq, **msgspec.json.decode(line)}
