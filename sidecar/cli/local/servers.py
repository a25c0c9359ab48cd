"""How NATS and Redis are configured locally, and how each shows that it is ready."""

import re
import socket
from pathlib import Path

from sidecar.cli.local.ports import HOST, free_port
from sidecar.cli.local.process import Server

__all__ = ["NatsServer", "RedisServer", "Server", "free_port"]

# Streams reserve their size limit against this, used or not, and the default is a share of the free disk.
MAX_FILE_STORE = 2**50


class NatsServer(Server):
    scheme = "nats"

    def _command(self, config: Path) -> list[str | Path]:
        return [self.binaries.nats, "-c", config]

    def _defaults(self) -> list[str]:
        return [
            f'host: "{HOST}"',
            f"port: {self.port}",
            # Outside the jetstream block, so that an option which replaces the block does not move the data.
            'store_dir: "."',
            f"jetstream {{ max_file_store: {MAX_FILE_STORE} }}",
        ]

    def _is_ready(self, connection: socket.socket) -> bool:
        # NATS accepts clients only after JetStream has restored its streams. Each run logs a new id.
        with connection.makefile("rb") as replies:
            server_id = re.search(rb'"server_id":\s*"(\w+)"', replies.readline(65536))
        return server_id is not None and server_id[1].decode() in self._log()


class RedisServer(Server):
    scheme = "redis"

    def _command(self, config: Path) -> list[str | Path]:
        return [self.binaries.redis, config]

    def _defaults(self) -> list[str]:
        return [
            f"bind {HOST}",
            f"port {self.port}",
            "dir ./",
            "appendonly yes",
            "appendfsync everysec",
            'save ""',
            "maxmemory-policy noeviction",
        ]

    def _is_ready(self, connection: socket.socket) -> bool:
        connection.sendall(b"INFO\r\n")
        with connection.makefile("rb") as replies:
            size = re.fullmatch(rb"\$(\d+)\r\n", replies.readline(1024))
            if size is None:  # the options ask for a password, so only the log can tell
                return "Ready to accept connections" in self._log()
            info = replies.read(int(size[1])).split()
        return b"process_id:%d" % self.pid in info and b"loading:1" not in info
