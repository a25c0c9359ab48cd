"""What passes between the sidecar and its checking process: MessagePack, each message after its length."""

import struct

import msgspec
from msgspec import Struct

CPU_SECONDS = 1.0
MEMORY_BYTES = 256 * 1024 * 1024
LENGTH = struct.Struct("!I")


class Vet(Struct, tag=True):
    """May this be registered?"""

    schema: bytes


class Compare(Struct, tag=True):
    """May these be versions of one major?"""

    older: bytes
    newer: bytes


class Validate(Struct, tag=True):
    digest: str
    data: bytes
    schema: bytes | None = None  # sent only after `needs_schema`


Question = Vet | Compare | Validate


class Verdict(Struct, omit_defaults=True):
    objection: str | None = None
    path: str = ""
    digest: str = ""
    needs_schema: bool = False


def frame(message: Question | Verdict) -> bytes:
    body = msgspec.msgpack.encode(message)
    return LENGTH.pack(len(body)) + body
