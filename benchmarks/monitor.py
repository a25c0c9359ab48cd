"""When Redis got requests from its clients, by its MONITOR command."""

import socket
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from sidecar.cli.local.ports import HOST
from sidecar.cli.local.servers import Server

# Only the tick's script has this argument.
_TICK_MARK = b"upkeep_ms"


@contextmanager
def monitoring_lines(redis: Server) -> Iterator[list[bytes]]:
    """The list is filled at the end. Until then Redis buffers the report, so that reading it disturbs nobody."""
    report: list[bytes] = []
    with socket.create_connection((HOST, redis.port), timeout=30) as connection, connection.makefile("rb") as lines:
        connection.sendall(b"MONITOR\r\n")
        lines.readline()
        yield report
        connection.sendall(b"QUIT\r\n")
        report += lines


@contextmanager
def monitoring(redis: Server) -> Iterator[list[float]]:
    """Likewise, with only the time of each request."""
    times: list[float] = []
    with monitoring_lines(redis) as lines:
        yield times
    times += request_times(lines)


def request_times(lines: Iterable[bytes]) -> list[float]:
    """A line is like `+1700000000.5 [0 127.0.0.1:5000] "GET" "k"`, with `lua` for the address inside a script."""
    heads = (line.split(maxsplit=3) for line in lines)
    return [float(head[0]) for head in heads if len(head) > 3 and head[2] != b"lua]"]


def count_ticks(lines: Iterable[bytes]) -> int:
    return len(request_times(line for line in lines if _TICK_MARK in line))
