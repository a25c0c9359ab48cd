"""The demo's processes: two servers, the stand-in for a model, and a sidecar beside each agent."""

import json
import os
import shutil
import subprocess
import sys
import threading
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from queue import SimpleQueue
from typing import IO, Any

from sidecar.cli.demo.api import CONNECTION_ERRORS, call
from sidecar.cli.demo.roles import ROLES, Role
from sidecar.cli.local.binaries import Binaries
from sidecar.cli.local.servers import NatsServer, RedisServer, free_port
from sidecar.cli.stand_in import StandIn

Report = dict[str, Any]


class DemoError(Exception):
    """The demo cannot go on."""


class Member:
    """An agent and its sidecar."""

    agent: subprocess.Popen[bytes]
    sidecar: subprocess.Popen[bytes]

    def __init__(self, name: str, role: Role, backends: dict[str, str], folder: Path, stack: ExitStack) -> None:
        self.name = name
        self.role = role
        self.port = free_port()
        self._settings = backends | {"SIDECAR_AGENT": name, "SIDECAR_LISTEN": f"127.0.0.1:{self.port}"}
        self._log = folder / f"{name}.log"
        self._stack = stack

    def start_sidecar(self) -> None:
        self.sidecar = self._spawn("sidecar", "serve")

    def start_agent(self, reports: SimpleQueue[tuple["Member", Report]]) -> None:
        self.agent = self._spawn("sidecar.cli.demo.agent", self.role.name, str(self.port))

        def listen(lines: IO[bytes]) -> None:
            for line in lines:
                reports.put((self, json.loads(line)))

        threading.Thread(target=listen, args=[self.agent.stdout], daemon=True).start()

    def let_agent_go_on(self) -> None:
        assert self.agent.stdin
        self.agent.stdin.write(b"\n")
        self.agent.stdin.flush()

    def is_ready(self) -> bool:
        if self.sidecar.poll() is not None:
            raise DemoError(f"The sidecar of {self.name} has exited:\n{self._log.read_text(errors='replace')[-2000:]}")
        with suppress(*CONNECTION_ERRORS):
            return call(self.port, "GET", "/readyz")[0] == 200
        return False

    def _spawn(self, *module_and_arguments: str) -> subprocess.Popen[bytes]:
        with self._log.open("ab") as log:
            process = subprocess.Popen(
                [sys.executable, "-m", *module_and_arguments],
                env=os.environ | self._settings,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
            )
        self._stack.callback(kill, process)
        return process


def kill(process: subprocess.Popen[bytes]) -> int:
    process.kill()
    return process.wait()


@dataclass
class Cast:
    nats: NatsServer
    redis: RedisServer
    model: StandIn
    members: list[Member]
    reports: SimpleQueue[tuple[Member, Report]] = field(default_factory=SimpleQueue)

    def wipe_redis(self) -> None:
        """Kill it, and start an empty one on its port."""
        self.redis.kill()
        shutil.rmtree(self.redis.directory)
        self.redis.start()


def start_servers(binaries: Binaries, folder: Path, stack: ExitStack) -> tuple[NatsServer, RedisServer]:
    nats, redis = NatsServer(binaries, folder / "nats"), RedisServer(binaries, folder / "redis")
    for server in (nats, redis):
        stack.callback(server.kill)
        server.start()
    return nats, redis


def backend_settings(nats: NatsServer, redis: RedisServer, model: StandIn) -> dict[str, str]:
    return {
        "SIDECAR_NATS_URL": nats.url,
        "SIDECAR_REDIS_URL": redis.url,
        "SIDECAR_NAMESPACE": "demo",
        "SIDECAR_DURABILITY": "journal",
        "SIDECAR_PROVIDERS__OPENAI": json.dumps(model.provider),
    }


def start_cast(binaries: Binaries, folder: Path, stack: ExitStack, model: StandIn, settings: dict[str, str]) -> Cast:
    """Start the servers and the sidecars. All are killed when `stack` closes: their data is of no further use."""
    nats, redis = start_servers(binaries, folder, stack)
    backends = backend_settings(nats, redis, model)
    members = [
        Member(f"{role.name}-{number}" if role.replicas > 1 else role.name, role, backends | settings, folder, stack)
        for role in ROLES.values()
        for number in range(1, role.replicas + 1)
    ]
    for member in members:
        member.start_sidecar()
    return Cast(nats, redis, model, members)
