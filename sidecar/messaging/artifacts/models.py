"""What the bucket holds about an artifact, and what can go wrong with one."""

from collections.abc import Iterable
from contextlib import suppress

import msgspec
from msgspec import Struct

from sidecar.core.errors import SidecarError, TooLarge
from sidecar.core.formats.uris import sha_in

LARGEST_BYTES = 1024**3


class UnknownArtifact(SidecarError):
    """The artifact in `uri` does not exist. Nothing was written."""

    code = "unknown_artifact"
    status = 400


class ArtifactGone(SidecarError):
    code = "artifact_gone"
    status = 410
    detail = "The artifact's retention has ended, or NATS has lost all or part of it. Upload the same bytes again."


class Object(Struct):
    """The object store's own record, so that NATS's tools can read the bucket."""

    name: str  # the SHA-256, in hex
    bucket: str
    nuid: str  # names its chunks
    size: int
    chunks: int
    digest: str
    deleted: bool = False
    mtime: str = "0001-01-01T00:00:00Z"  # readers take the message's time


class Marker(Struct):
    """Stands for chunks that may belong to no object. Once it is `ttl` seconds old, anyone may clear them up."""

    nuid: str
    ttl: float = 0
    name: str | None = None  # the object that has them, if any does


class Label(Struct):
    """Kept in the bucket's description, so that it is created, and lost, with the bucket itself."""

    secret: str
    retention: float


class _Naming(Struct):
    artifacts: list[str] = []


_decode_naming = msgspec.json.Decoder(_Naming).decode


def uris_in(event: bytes) -> list[str]:
    """Those that a logged event names. A search spares nearly all events the parse."""
    if b'"artifacts":[' in event:
        with suppress(msgspec.DecodeError, ValueError, RecursionError):
            return _decode_naming(event).artifacts
    return []


def shas_in(uris: Iterable[str]) -> list[str]:
    return [sha for sha in map(sha_in, uris) if sha]


def check_artifact_size(size: int) -> None:
    if size > LARGEST_BYTES:
        raise TooLarge(f"An artifact may have {LARGEST_BYTES} bytes (1 GiB). Split it, or store it elsewhere.")
