"""All that an agent needs to talk to its sidecar: plain HTTP."""

import json
from collections.abc import Iterator
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from typing import Any

CONNECTION_ERRORS = (OSError, HTTPException)


def call(port: int, method: str, path: str, body: object = None) -> tuple[int, Any]:
    with closing(HTTPConnection("127.0.0.1", port, timeout=10)) as connection:
        connection.request(method, path, None if body is None else json.dumps(body))
        response = connection.getresponse()
        return response.status, json.load(response)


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
