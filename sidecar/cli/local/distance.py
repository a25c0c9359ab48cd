"""A loopback relay that makes a server seem far away, and that can be cut."""

import socket
import threading
import time
from contextlib import suppress
from queue import SimpleQueue
from socketserver import ThreadingTCPServer
from typing import Self

from sidecar.cli.local.ports import HOST
from sidecar.cli.local.servers import Server

ROUND_TRIP_SECONDS = 0.15


class DistantServer:
    """Holds every byte for half the round trip in each direction, and does not limit the bandwidth."""

    def __init__(self, server: Server) -> None:
        self.bytes_to_server = self.bytes_from_server = 0
        self._clients: set[socket.socket] = set()
        self._is_cut = False
        self._lock = threading.Lock()
        self._upstream = (HOST, server.port)
        self._listener = ThreadingTCPServer((HOST, 0), self._relay)  # type: ignore[arg-type]
        self._listener.daemon_threads = True
        self.url = f"{server.scheme}://{HOST}:{self._listener.server_address[1]}"

    def __enter__(self) -> Self:
        threading.Thread(target=self._listener.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._listener.shutdown()
        self._listener.server_close()

    def cut(self) -> None:
        """End its connections, and take no new ones until `heal`."""
        with self._lock:
            self._is_cut = True
            for client in self._clients:
                with suppress(OSError):
                    client.shutdown(socket.SHUT_RDWR)

    def heal(self) -> None:
        self._is_cut = False

    def _count(self, source: socket.socket, size: int) -> None:
        with self._lock:
            if source in self._clients:
                self.bytes_to_server += size
            else:
                self.bytes_from_server += size

    def _relay(self, client: socket.socket, *_: object) -> None:
        with self._lock:
            if self._is_cut:
                return
            self._clients.add(client)
        with suppress(OSError), socket.create_connection(self._upstream) as server:
            replies = threading.Thread(target=self._carry, args=(server, client), daemon=True)
            replies.start()
            self._carry(client, server)
            replies.join()
        with self._lock:
            self._clients.remove(client)

    def _carry(self, source: socket.socket, sink: socket.socket) -> None:
        under_way: SimpleQueue[tuple[float, bytes] | None] = SimpleQueue()

        def receive() -> None:
            with suppress(OSError):
                while data := source.recv(65536):
                    under_way.put((time.monotonic() + ROUND_TRIP_SECONDS / 2, data))
                    self._count(source, len(data))
            under_way.put(None)

        threading.Thread(target=receive, daemon=True).start()
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            for due, data in iter(under_way.get, None):
                time.sleep(max(0, due - time.monotonic()))
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)
