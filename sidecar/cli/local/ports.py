"""Choose loopback ports that stay free while a server restarts."""

import random
import socket
from collections import deque
from pathlib import Path

from sidecar.cli.local.errors import LocalServerError

HOST = "127.0.0.1"

_LOWEST = 10_000
_USUAL_EPHEMERAL_START = 32_768  # Linux's default; macOS starts higher
_MAX_RESERVATIONS = 100  # each costs a file descriptor, and macOS allows 256

_reservations: deque[socket.socket] = deque()


def free_port() -> int:
    """A reserved port below the range that the kernel hands to outgoing connections."""
    # The system's generator, because parallel test processes may seed `random` alike.
    for port in random.SystemRandom().sample(range(_LOWEST, _ceiling()), 500):
        if reserve(port):
            return port
    raise LocalServerError(f"Found no free port on {HOST}. Check that this process may listen on loopback.")


def reserve(port: int) -> bool:
    """Keep `free_port`, in every process, from choosing this port. False if it is taken.

    The reservation is the UDP port of the same number: it does not hinder the TCP server, and ends with this process.
    """
    marker = socket.socket(type=socket.SOCK_DGRAM)
    try:
        marker.bind((HOST, port))
        with socket.socket() as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind((HOST, port))
    except OSError:
        marker.close()
        return False
    _reservations.append(marker)
    if len(_reservations) > _MAX_RESERVATIONS:
        _reservations.popleft().close()
    return True


def _ceiling() -> int:
    try:
        start = int(Path("/proc/sys/net/ipv4/ip_local_port_range").read_text().split()[0])
    except OSError:
        return _USUAL_EPHEMERAL_START
    # A kernel tuned to use nearly every port leaves no room below, so any port is as good as another.
    return min(start, _USUAL_EPHEMERAL_START) if start >= _LOWEST + 1000 else _USUAL_EPHEMERAL_START
