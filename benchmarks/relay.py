"""A loopback relay that counts what clients ask of a server."""

import asyncio
import io
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import BinaryIO

from sidecar.cli.local.relay import Directions, Ends, ThreadedRelay
from sidecar.cli.local.servers import Server


class Relay(ThreadedRelay):
    def __init__(self, server: Server, read_request: Callable[[BinaryIO], str | None]) -> None:
        super().__init__(server)
        self._read_request = read_request
        self._sent: list[list[bytes]] = []  # by connection
        self._taken: Counter[str] = Counter()

    def take_counts(self) -> Counter[str]:
        """The requests since the last call, by name."""
        before, self._taken = self._taken, Counter()
        for sent in map(b"".join, self._sent):
            whole_lines = io.BytesIO(sent[: sent.rfind(b"\n") + 1])
            self._taken.update(iter(partial(self._read_request, whole_lines), None))
        return self._taken - before

    def _directions(self, requests: Ends, replies: Ends) -> Directions:
        self._sent.append(sent := [])
        return _copy(*requests, sent.append), _copy(*replies, lambda _: None)


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, note: Callable[[bytes], None]) -> None:
    with suppress(OSError):
        while data := await reader.read(2**16):
            note(data)
            writer.write(data)
            await writer.drain()
