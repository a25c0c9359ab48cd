"""Single blocking HTTP calls to a loopback port, for setting things up."""

from contextlib import closing
from http.client import HTTPConnection

from sidecar.cli.local.ports import HOST


def call(port: int, method: str, path: str, body: str | None = None) -> tuple[int, str]:
    with closing(HTTPConnection(HOST, port, timeout=30)) as connection:
        connection.request(method, path, body, {"Content-Type": "application/json"})
        reply = connection.getresponse()
        return reply.status, reply.read().decode()


def is_ok(port: int, path: str) -> bool:
    try:
        return call(port, "GET", path)[0] == 200
    except OSError:
        return False
