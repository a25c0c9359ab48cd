"""Sidecars in one namespace of their own, on real servers."""

import asyncio
import gzip
import json
import os
import secrets
import signal
import subprocess
import sys
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

import nats
import nats.js.errors
import redis.asyncio

from sidecar.api.assembly import tables_of
from sidecar.cli.local.servers import free_port
from sidecar.core import timing
from sidecar.core.errors import OUTAGES
from sidecar.core.namespace import Namespace
from sidecar.core.settings import load_settings
from sidecar.daemon import Daemon
from sidecar.features import FEATURES
from tests.harness import clock, forking
from tests.harness.client import Client
from tests.harness.scripts import Scripts
from tests.harness.waiting import eventually

SIDECAR = [sys.executable, "-m", "sidecar"]
_TESTS = str(Path(__file__).parents[1])


def clean_environment(**variables):
    """This process's environment without its own sidecar settings, or a collector of its own."""
    return {name: value for name, value in os.environ.items() if not name.startswith(("SIDECAR_", "OTEL_"))} | variables


def running_from(tree):
    """The variables that make Python import from this folder, and not from the working directory."""
    return {"PYTHONPATH": str(tree), "PYTHONSAFEPATH": "1"}


def setting_waits(is_release):
    """Python that gives a new interpreter this test's waits. The release has no `timing`."""
    if not is_release:
        return f"from sidecar.core import timing; vars(timing).update({forking.waits()})"
    return (
        "from sidecar.core import gate, nats_link, redis_link, scripts; "
        f"gate._CHECK_WAIT_SECONDS = {timing.GATE_WAIT_SECONDS}; "
        "nats_link.DEADLINE_SECONDS = redis_link.DEADLINE_SECONDS = "
        f"scripts.DEADLINE_SECONDS = {timing.BACKEND_DEADLINE_SECONDS}"
    )


def _refuse_warnings(warning):
    raise AssertionError(warning)


def _report_unless_left_by_a_test(loop, context):
    """A request that a test has left behind fails with its sidecar, and asyncio would log that amid some later test."""
    task = context.get("future")
    code = isinstance(task, asyncio.Task) and getattr(task.get_coro(), "cr_code", None)
    if not (code and code.co_filename.startswith(_TESTS)):
        loop.default_exception_handler(context)


class Process(Client):
    """A sidecar in a process of its own, which can be killed."""

    def __init__(self, variables, log_file, fresh=True):
        super().__init__(f"http://{variables['SIDECAR_LISTEN']}")
        self.variables = variables
        self.log_file = log_file
        self._is_fresh = fresh or not forking.can_run(variables)
        self.launch()

    def launch(self):
        """Also starts it again, on the same port."""
        environment = clean_environment(**self.variables)
        if not self._is_fresh:
            self.process = forking.Fork(["serve"], environment, self.log_file, self.log_file)
            return
        is_release = "PYTHONPATH" in self.variables
        command = [sys.executable, "-c", f"{setting_waits(is_release)}; import sidecar.__main__"]
        with self.log_file.open("ab") as log:
            self.process = subprocess.Popen([*command, "serve"], env=environment, stdout=log, stderr=log)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def terminate(self):
        self.process.send_signal(signal.SIGTERM)

    async def exit_code(self, timeout=30):
        await eventually(lambda: self.process.poll() is not None, timeout)
        return self.process.poll()

    def logs(self):
        return [json.loads(line) for line in self.log_file.read_text().splitlines()]


class Fleet:
    def __init__(self, nats_server, redis_server, folder, durability="redis"):
        self.durability = durability  # of the sidecars that are given none
        self.nats = nats_server
        self.redis = redis_server
        self.namespace = Namespace(f"test-{secrets.token_hex(6)}")
        self.processes = []
        self._kernels = []
        self._folder = folder
        self._stack = AsyncExitStack()

    def variables(self, agent, otel=None, **settings):
        """The environment of one of this fleet's sidecars. `tick=0.2` becomes SIDECAR_TICK=0.2; `otel` is added."""
        usual = {
            "agent": agent,
            "namespace": self.namespace.name,
            "nats_url": self.nats.url,
            "redis_url": self.redis.url,
        }
        if self.durability != "redis":
            usual["durability"] = self.durability
        return {f"SIDECAR_{name.upper()}": str(value) for name, value in (usual | settings).items()} | (otel or {})

    async def start(self, agent="agent", *, ready=True, features=FEATURES, **settings):
        """A sidecar on this test's event loop, which starts in milliseconds. Its `daemon` is there to look at."""
        variables = self.variables(agent, **{"listen": "127.0.0.1:0", **settings})
        daemon = Daemon(load_settings(variables, tables_of(features), _refuse_warnings), features)
        listening, stopping = asyncio.Event(), asyncio.Event()

        async def host():
            async with daemon.running():
                self._kernels.append(daemon.kernel)
                listening.set()
                await stopping.wait()
                self._kernels.remove(daemon.kernel)

        async def stop():
            stopping.set()
            await hosting

        hosting = asyncio.create_task(host())
        hosting.add_done_callback(lambda _: listening.set())
        await listening.wait()
        if hosting.done():
            hosting.result()
        self._stack.push_async_callback(stop)
        token = settings.get("api_token")
        client = Client(f"http://{daemon.address}", headers={"Authorization": f"Bearer {token}"} if token else None)
        client.daemon, client.stop = daemon, stop
        self._stack.push_async_callback(client.session.close)
        if ready:
            await client.until_ready()
        return client

    async def start_public(self, agent="agent", **settings):
        """Like `start`, with a public listener, whose client is the sidecar's `public`."""
        sidecar = await self.start(agent, **{"public_listen": "127.0.0.1:0", **settings})
        sidecar.public = Client(f"http://{sidecar.daemon.public_address}")
        self._stack.push_async_callback(sidecar.public.session.close)
        return sidecar

    async def spawn(self, agent="agent", *, ready=True, fresh=False, tree=None, **settings):
        """A sidecar to kill. `fresh` gives it a new interpreter, for a test of its imports, its memory or its exit.

        With `tree`, it runs the `sidecar` package in that folder, such as a release's.
        """
        if not fresh:
            await asyncio.to_thread(forking.prepare)
        variables = self.variables(agent, **{"listen": f"127.0.0.1:{free_port()}", **settings})
        variables |= running_from(tree) if tree else {}
        sidecar = Process(variables, self._folder / f"sidecar-{len(self.processes)}.log", fresh)
        self.processes.append(sidecar)
        self._stack.push_async_callback(sidecar.session.close)
        self._stack.callback(sidecar.kill)
        if ready:
            await sidecar.until_ready()
        return sidecar

    async def advance(self, duration):
        """Move the namespace's clock forward by `duration`, such as "3d", and have the sidecars act on what is due.

        That moves `tx.now`, `kernel.now()` and the expiry of Redis's keys. It does not move NATS's clock, a caller's
        `wait` or the sidecars' own pauses, so what a connection holds expires if the step outlasts its hold.
        A `start` and a webhook's timestamp are held against the moved clock. The step is lost with Redis's data.
        """
        await clock.move_forward(self, duration)
        for kernel in self._kernels:
            with suppress(*OUTAGES):  # the test may have cut this sidecar off
                await kernel.timers.run_once()
        if any(sidecar.process.poll() is None for sidecar in self.processes):
            await clock.alert_processes(self)

    async def now(self):
        """Unix time on the namespace's clock."""
        return await clock.read(self)

    @asynccontextmanager
    async def jetstream(self):
        """NATS behind the sidecars' backs."""
        connection = await nats.connect(self.nats.url)
        try:
            yield connection.jetstream()
        finally:
            await connection.close()

    def redis_client(self):
        """Redis behind the sidecars' backs, to read; use it with `async with`. The journal misses what this writes."""
        return redis.asyncio.Redis.from_url(self.redis.url)

    async def write(self, *command):
        """Run a Redis command behind the sidecars' backs, but not behind the journal's. Returns its answer."""
        async with self.redis_client() as client:
            return (await Scripts(client, self.key("")).call("run_commands", [command]))[0]

    def key(self, name):
        return self.namespace.key_prefix + name

    async def audit_blocks(self):
        """The uncompressed blocks of the audit stream."""
        stream = self.namespace.stream("audit")
        async with self.jetstream() as jetstream:
            last = (await jetstream.stream_info(stream)).state.last_seq
            return [gzip.decompress((await jetstream.get_msg(stream, number)).data) for number in range(1, last + 1)]

    async def audit(self, action=None):
        records = [json.loads(line) for block in await self.audit_blocks() for line in block.splitlines()[1:]]
        return [record for record in records if action in (None, record["action"])]

    async def close(self):
        asyncio.get_running_loop().set_exception_handler(_report_unless_left_by_a_test)
        await self._stack.aclose()
        for sidecar in self.processes:
            text = sidecar.log_file.read_text()
            assert "Traceback" not in text, text

    async def remove_namespace(self):
        async with self.jetstream() as jetstream:
            for role in ("log", "audit", "index", "copies", "journal", "blobs", "archive", "output", "regions"):
                with suppress(nats.js.errors.NotFoundError):
                    await jetstream.delete_stream(self.namespace.stream(role))
            with suppress(nats.js.errors.NotFoundError):
                await jetstream.delete_object_store(self.namespace.stream("artifacts"))
        async with self.redis_client() as client:
            if keys := [key async for key in client.scan_iter(self.key("*"), count=10_000)]:
                await client.unlink(*keys)
