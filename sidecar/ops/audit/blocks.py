"""The audit stream's format.

A message is one gzipped block: a header line, then one JSON record a line. The header names the SHA-256 of the
previous block's uncompressed bytes, and the `seq` of this block's first record; the others count on from it.
"""

import gzip
import hashlib
import zlib
from collections.abc import Iterator
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from sidecar.core.nats.stream import Message

Record = dict[str, Any]

_MOST_BYTES = 8 * 1024 * 1024  # far above any block that a drainer writes
_GZIP = 16 + zlib.MAX_WBITS
# These numbers pass through Lua, whose numbers are doubles.
_Number = Annotated[int, Meta(ge=0, lt=2**53)]
_decode_record = msgspec.json.Decoder(Record).decode


class Header(Struct):
    previous: str
    first_seq: _Number
    count: _Number
    # The clock-based id of the last item taken from Redis, by which a drainer knows what is here already.
    last_id: _Number
    # The previous block's `last_id`. Once that block is gone, this tells whether it was old enough to expire.
    previous_id: _Number = 0

    @property
    def last_seq(self) -> int:
        return self.first_seq + self.count - 1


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
        header = Header(head.hash, head.last_seq + 1, count, last_id, head.last_id)
        return cls(msgspec.json.encode(header) + b"\n" + lines.encode())

    @classmethod
    def from_message(cls, message: Message | None) -> "Block | None":
        """None unless the message is a whole block."""
        if message is None:
            return None
        inflater = zlib.decompressobj(_GZIP)
        try:
            block = cls(inflater.decompress(message.body, _MOST_BYTES))
        except (zlib.error, msgspec.DecodeError, ValueError, RecursionError):
            return None
        is_whole = inflater.eof and not inflater.unused_data and block._lines.count(b"\n") + 1 == block.header.count
        return block if is_whole else None

    def to_body(self) -> bytes:
        return gzip.compress(self._content, compresslevel=1, mtime=0)

    def head_at(self, position: int) -> ChainHead:
        return ChainHead(position, hashlib.sha256(self._content).hexdigest(), self.header.last_seq, self.header.last_id)

    def records(self) -> Iterator[Record]:
        return records_in(self._lines, self.header.first_seq)

    def mentions(self, name: str) -> bool:
        """Whether a record may have this value. It decodes nothing."""
        quoted = msgspec.json.encode(name)
        return quoted in self._lines or quoted.replace(b"/", b"\\/") in self._lines  # the second as Redis writes it


def records_in(lines: bytes, first_seq: int = 0) -> Iterator[Record]:
    """Leaves out a line that is not a record. Only an edit makes one, and verification reports that."""
    for seq, line in enumerate(lines.split(b"\n"), start=first_seq):
        try:
            record = _decode_record(line)
        except (msgspec.DecodeError, ValueError, RecursionError):
            continue
        if isinstance(record.get("time"), int) and isinstance(record.get("action"), str):
            record["seq"] = seq
            yield record
