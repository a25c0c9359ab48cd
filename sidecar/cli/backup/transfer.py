"""JetStream's snapshot API: one stream out of NATS or into it, in chunks that are each acknowledged."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import IO

import orjson
from nats.aio.msg import Msg

from sidecar.cli.backup.archive import Saved
from sidecar.cli.backup.session import RIGHTS, Session
from sidecar.cli.output import Failure
from sidecar.core.nats.link import Listener

_CHUNK_BYTES = 128 * 1024
_SILENCE_SECONDS = 30
_UNPACK_SECONDS = 3600  # before 2.15, NATS unpacks a snapshot only once it has all of it


class Frames:
    """Adds up a snapshot's size before compression, which the head of each of its S2 frames gives."""

    def __init__(self) -> None:
        self.unpacked = 0
        self._rest = bytearray()

    @property
    def is_between_frames(self) -> bool:
        return not self._rest

    def feed(self, chunk: bytes) -> None:
        rest = self._rest
        rest += chunk
        # A frame is its type, a length of three bytes, and then for data a checksum of four.
        while len(rest) >= (end := 4 + int.from_bytes(rest[1:4], "little")):
            if rest[0] == 1:  # stored as it is
                self.unpacked += end - 8
            elif rest[0] == 0:  # compressed, after its size as a varint
                for place, byte in enumerate(rest[8:13]):
                    self.unpacked += (byte & 0x7F) << 7 * place
                    if byte < 0x80:
                        break
            del rest[:end]


async def download(session: Session, name: str, write: Callable[[bytes], None]) -> Saved:
    chunks: asyncio.Queue[Msg] = asyncio.Queue(1)
    listener = Listener(session.inbox(), chunks.put)
    await session.nats.listen(listener)
    subscription = listener.subscription
    try:
        request = {"deliver_subject": listener.subject, "no_consumers": True, "chunk_size": _chunk_bytes(session)}
        answer = await session.ask(
            f"take a snapshot of {name}", f"$JS.API.STREAM.SNAPSHOT.{name}", orjson.dumps(request)
        )
        count = 0
        while (chunk := await asyncio.wait_for(chunks.get(), _SILENCE_SECONDS)).data:
            count += 1
            if chunk.reply:
                if not chunk.reply.endswith(f".{count}"):
                    raise Failure(f"A part of the snapshot of {name} was lost on its way.")
                await session.nats.hint(chunk.reply)
            write(chunk.data)  # blocks, so that a slow disk holds up the socket and no memory fills
        if listener.subscription is not subscription:  # the last chunks may have been sent in between
            raise Failure(f"The connection to NATS was lost amid the snapshot of {name}.")
    except TimeoutError:
        raise Failure(f"NATS stopped sending the snapshot of {name}.") from None
    finally:
        await session.nats.unlisten(listener)
    ending = chunk.headers or {}
    if ending.get("Status", "204") != "204":
        hint = f" {RIGHTS}" if ending["Status"] == "408" else ""
        raise Failure(f"NATS gave up the snapshot of {name}: {ending.get('Description')}.{hint}")
    return Saved(answer["config"], answer["state"])


async def upload(session: Session, saved: Saved, snapshot: IO[bytes], show: Callable[[int], None]) -> None:
    doing, request = f"restore {saved.name}", orjson.dumps({"config": saved.config, "state": saved.state})
    subject = (await session.ask(doing, f"$JS.API.STREAM.RESTORE.{saved.name}", request))["deliver_subject"]
    if session.nats.is_clustered:
        await asyncio.sleep(0.1)  # the answer can overtake the news that its server listens on `subject`
    while chunk := snapshot.read(_chunk_bytes(session)):
        # A chunk that found no listener has reached nobody, so it is safe to send again.
        await session.patiently(partial(session.ask, doing, subject, chunk, _SILENCE_SECONDS))
        show(snapshot.tell())
    await session.ask(doing, subject, b"", _UNPACK_SECONDS)


def _chunk_bytes(session: Session) -> int:
    return min(_CHUNK_BYTES, session.nats.max_payload)
