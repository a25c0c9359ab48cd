"""A loopback relay that counts what clients ask of a server."""

import io
import socket
import threading
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from socketserver import ThreadingTCPServer
from typing import Any, BinaryIO, Self

from sidecar.cli.local.ports import HOST
from sidecar.cli.local.servers import Server


class Relay:
    def __init__(self, server: Server, read_request: Callable[[BinaryIO], str | None]) -> None:
        self._upstream = (HOST, server.port)
        self._read_request = read_request
        self._counts: Counter[str] = Counter()
        self._lock = threading.Lock()
        self._listener = ThreadingTCPServer((HOST, 0), self._relay)  # type: ignore[arg-type]
        self._listener.daemon_threads = True
        self.url = f"{server.scheme}://{HOST}:{self._listener.server_address[1]}"

    def take_counts(self) -> Counter[str]:
        """The requests since the last call, by name."""
        with self._lock:
            counts, self._counts = self._counts, Counter()
        return counts

    def __enter__(self) -> Self:
        threading.Thread(target=self._listener.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._listener.shutdown()
        self._listener.server_close()

    def _relay(self, client: socket.socket, *_: object) -> None:
        with suppress(OSError), socket.create_connection(self._upstream) as server:
            threading.Thread(target=_copy, args=(server, client), daemon=True).start()
            requests = io.BufferedReader(_Tap(client, server))
            while name := self._read_request(requests):
                with self._lock:
                    self._counts[name] += 1
            server.shutdown(socket.SHUT_RDWR)


class _Tap(io.RawIOBase):
    """Passes on whatever is read through it."""

    def __init__(self, source: socket.socket, sink: socket.socket) -> None:
        self._source = source
        self._sink = sink

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size = self._source.recv_into(buffer)
        self._sink.sendall(buffer[:size])
        return size


def _copy(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_RDWR)
