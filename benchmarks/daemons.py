"""A `sidecar serve` process with default settings."""

import json
from contextlib import closing
from http.client import HTTPConnection

from benchmarks.agents.over_http import SUBSCRIPTION, TYPE
from benchmarks.errors import BenchmarkError
from benchmarks.lab import Lab
from sidecar.local.ports import HOST, free_port


class Daemon:
    def __init__(self, lab: Lab, agent: str, nats_url: str, redis_url: str, **settings: object) -> None:
        self._port = free_port()
        self.url = f"http://{HOST}:{self._port}"
        env = {
            "SIDECAR_AGENT": agent,
            "SIDECAR_LISTEN": f"{HOST}:{self._port}",
            "SIDECAR_NATS_URL": nats_url,
            "SIDECAR_REDIS_URL": redis_url,
            **{f"SIDECAR_{name.upper()}": str(value) for name, value in settings.items()},
        }
        self.child = lab.spawn(f"sidecar-of-{agent}", ["sidecar", "serve"], env)

    def is_ready(self) -> bool:
        try:
            return self._call("GET", "/readyz")[0] == 200
        except OSError:
            return False

    def wait_until_ready(self) -> None:
        self.child.wait_until(self.is_ready)

    def subscribe(self) -> None:
        status, body = self._call("PUT", SUBSCRIPTION, json.dumps({"types": [TYPE]}))
        if status != 201:
            raise BenchmarkError(f"PUT {SUBSCRIPTION} answered {status}: {body}")

    def _call(self, method: str, path: str, body: str | None = None) -> tuple[int, str]:
        with closing(HTTPConnection(HOST, self._port, timeout=10)) as connection:
            connection.request(method, path, body)
            reply = connection.getresponse()
            return reply.status, reply.read().decode()
