"""All that an agent needs to talk to its sidecar: plain HTTP."""

import json
import secrets
import time
from collections.abc import Iterator
from contextlib import closing
from http.client import HTTPConnection, HTTPException, HTTPMessage
from typing import Any, NamedTuple

CONNECTION_ERRORS = (OSError, HTTPException)

_PAUSE_SECONDS = 0.4


class Reply(NamedTuple):
    status: int
    headers: HTTPMessage
    body: bytes


def exchange(port: int, method: str, path: str, body: object = None, headers: dict[str, str] | None = None) -> Reply:
    with closing(HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
        content = None if body is None else json.dumps(body)
        connection.request(method, path, content, {"Content-Type": "application/json", **(headers or {})})
        response = connection.getresponse()
        return Reply(response.status, response.headers, response.read())


def call(
    port: int, method: str, path: str, body: object = None, headers: dict[str, str] | None = None
) -> tuple[int, Any]:
    reply = exchange(port, method, path, body, headers)
    return reply.status, json.loads(reply.body)


def insist(port: int, method: str, path: str, body: object = None) -> tuple[int, Any]:
    """Sits out an outage of the backends. The key makes a call safe to repeat."""
    headers = {"Idempotency-Key": secrets.token_hex(16)}
    while (answer := call(port, method, path, body, headers))[0] == 503:
        time.sleep(_PAUSE_SECONDS)
    return answer


def deliveries(port: int, subscription: str) -> Iterator[Any]:
    """One at a time. They are tied to this connection, so they move on as soon as it closes."""
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", f"/v1/subscriptions/{subscription}/stream")
        event = b""
        for line in connection.getresponse():
            if line.startswith(b"event:"):
                event = line.removeprefix(b"event:").strip()
            elif line.startswith(b"data:") and event == b"delivery":
                yield json.loads(line.removeprefix(b"data:"))
