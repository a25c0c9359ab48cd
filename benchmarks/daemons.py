"""A `sidecar serve` process with default settings."""

import json
from collections.abc import Sequence
from pathlib import Path

from benchmarks.agents.over_http import SUBSCRIPTION, TYPE
from benchmarks.errors import BenchmarkError
from benchmarks.lab import Lab
from benchmarks.probes import call, is_ok
from sidecar.cli.local.ports import HOST, free_port

SERVE = ("sidecar", "serve")


class Daemon:
    def __init__(
        self,
        lab: Lab,
        agent: str,
        nats_url: str,
        redis_url: str,
        module: Sequence[str] = SERVE,
        tree: Path | None = None,
        **settings: object,
    ) -> None:
        """`tree` has another version of the package to run."""
        self.port = free_port()
        self.url = f"http://{HOST}:{self.port}"
        env = {
            "SIDECAR_AGENT": agent,
            "SIDECAR_LISTEN": f"{HOST}:{self.port}",
            "SIDECAR_NATS_URL": nats_url,
            "SIDECAR_REDIS_URL": redis_url,
            **({} if tree else {"SIDECAR_DURABILITY": lab.durability}),
            **{f"SIDECAR_{name.upper()}": str(value) for name, value in settings.items()},
        }
        if tree:
            env |= {"PYTHONPATH": str(tree), "PYTHONSAFEPATH": "1"}
        self.child = lab.spawn(f"sidecar-of-{agent}-{self.port}", module, env)

    def is_ready(self) -> bool:
        return is_ok(self.port, "/readyz")

    def wait_until_ready(self) -> None:
        self.child.wait_until(self.is_ready)

    def subscribe(self, **settings: object) -> None:
        status, body = call(self.port, "PUT", SUBSCRIPTION, json.dumps({"types": [TYPE], **settings}))
        if status != 201:
            raise BenchmarkError(f"PUT {SUBSCRIPTION} answered {status}: {body}")
