"""The backup file: a tar of JetStream's snapshots, a manifest, and the SHA-256 of each."""

import hashlib
import os
import tarfile
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedIOBase
from pathlib import Path
from typing import IO, Any, Literal, cast

import msgspec
from msgspec import Struct

from sidecar.cli.output import Failure
from sidecar.core.formats.paths import cannot_read

VERSION = 1

_MANIFEST = "manifest.json"
_SUMS = "SHA256SUMS"
_TEXT_BYTES = 1024**2


class Saved(Struct):
    """One stream. NATS wants `config` and `state` back as it gave them."""

    config: dict[str, Any]
    state: dict[str, Any]

    @property
    def name(self) -> str:
        return str(self.config["name"])


class _Versioned(Struct):
    version: int


class Manifest(_Versioned):
    namespace: str
    taken: str
    durability: Literal["redis", "journal"]
    streams: list[Saved]


class Writer:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._sums: dict[str, str] = {}
        self._start = 0
        self._hash = hashlib.sha256()

    def begin(self) -> None:
        """Begin a member, in place of one that was not kept. Its header is written last, when its size is known."""
        self._file.seek(self._start + tarfile.BLOCKSIZE)
        self._file.truncate()
        self._hash = hashlib.sha256()

    def write(self, data: bytes) -> None:
        self._file.write(data)
        self._hash.update(data)

    def keep(self, name: str) -> None:
        member = tarfile.TarInfo(name)
        member.size = self._file.tell() - self._start - tarfile.BLOCKSIZE
        member.mode, member.mtime = 0o600, int(time.time())
        self._file.write(bytes(-member.size % tarfile.BLOCKSIZE))
        end = self._file.tell()
        self._file.seek(self._start)
        self._file.write(member.tobuf(tarfile.GNU_FORMAT))  # which needs one block, whatever the size
        self._start, self._sums[name] = end, self._hash.hexdigest()

    def finish(self, manifest: Manifest) -> None:
        self._add(_MANIFEST, msgspec.json.format(msgspec.json.encode(manifest)))
        self._add(_SUMS, _listing(self._sums))
        self._file.seek(self._start)
        self._file.write(bytes(2 * tarfile.BLOCKSIZE))

    def _add(self, name: str, data: bytes) -> None:
        self.begin()
        self.write(data)
        self.keep(name)


@contextmanager
def writing(path: Path) -> Iterator[Writer]:
    """`path` is replaced only by a whole backup that is on the disk."""
    try:
        if path.exists() and not path.is_file():
            raise Failure(f"Cannot write {path}: it is not a regular file.")
        target = path.resolve()
        descriptor, partial = tempfile.mkstemp(".partial", f"{target.name}.", target.parent)
        try:
            with os.fdopen(descriptor, "wb") as file:
                yield Writer(file)
                file.flush()
                os.fsync(file)
            Path(partial).replace(target)
        finally:
            Path(partial).unlink(missing_ok=True)
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
    except OSError as error:
        raise Failure(f"Cannot write {path}: {error.strerror}.") from None


class Reader:
    def __init__(self, path: Path, tar: tarfile.TarFile) -> None:
        self._tar = tar
        names = tar.getnames()
        if not {_MANIFEST, _SUMS} <= set(names):
            raise tarfile.ReadError("it has no manifest with checksums")
        sums = {name: self._sum(name) for name in names if name != _SUMS}
        if set(self.open(_SUMS).read(_TEXT_BYTES).splitlines()) != set(_listing(sums).splitlines()):
            raise tarfile.ReadError("its contents do not match their checksums")
        self.checksum = self._sum(_SUMS)
        text = self.open(_MANIFEST).read(_TEXT_BYTES)
        if msgspec.json.decode(text, type=_Versioned).version != VERSION:
            raise Failure(f"{path} is from a later release. Restore it with that one.")
        self.manifest = msgspec.json.decode(text, type=Manifest)
        if any(saved.name not in sums for saved in self.manifest.streams):
            raise tarfile.ReadError("it lacks a stream")

    def size(self, name: str) -> int:
        return self._tar.getmember(name).size

    def open(self, name: str) -> IO[bytes]:
        if not self._tar.getmember(name).isfile():
            raise tarfile.ReadError(f"{name} is not a file")
        return cast(IO[bytes], self._tar.extractfile(name))

    def _sum(self, name: str) -> str:
        return hashlib.file_digest(cast(BufferedIOBase, self.open(name)), "sha256").hexdigest()


@contextmanager
def reading(path: Path) -> Iterator[Reader]:
    """Checks the whole file first."""
    try:
        with tarfile.open(path, "r:") as tar:
            yield Reader(path, tar)
    except (tarfile.TarError, msgspec.DecodeError) as error:
        raise Failure(f"{path} is cut short, altered or not a backup: {error}.") from None
    except OSError as error:
        raise Failure(cannot_read(str(path), error)) from None


def _listing(sums: dict[str, str]) -> bytes:
    """As `sha256sum` writes it."""
    return "".join(f"{digest}  {name}\n" for name, digest in sums.items()).encode(errors="replace")
