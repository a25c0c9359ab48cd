"""Restate: a single server that pushes each invocation to a Python service."""

import json
from functools import partial

from benchmarks import restate_binary
from benchmarks.contenders.base import Contender
from benchmarks.errors import BenchmarkError
from benchmarks.lab import Lab
from benchmarks.probes import call, is_ok
from benchmarks.route import Route
from benchmarks.workload import Load
from sidecar.cli.local.ports import HOST, free_port

_MODULE = "benchmarks.agents.over_restate"
# One partition, a bound on invocations and HTTP/1.1 to the service each cost it less CPU than its defaults do.
_CONFIG = """
base-dir = {folder}
disable-telemetry = true
listen-mode = "tcp"
bind-ip = "{host}"
advertised-host = "{host}"
bind-address = "{host}:{node}"
log-filter = "warn"
default-num-partitions = 1

[admin]
bind-address = "{host}:{admin}"
disable-web-ui = true

[ingress]
bind-address = "{host}:{ingress}"

[worker.invoker]
concurrent-invocations-limit = 32
"""


class Restate(Contender):
    name = "restate"
    batches = False

    def prepare(self) -> str | None:
        return restate_binary.install()

    def start(self, lab: Lab, load: Load) -> Route:
        node, admin, ingress, service = (free_port() for _ in range(4))
        config, folder = lab.folder / "restate.toml", json.dumps(str(lab.folder / "restate"))
        config.write_text(
            _CONFIG.format(
                folder=folder,
                host=HOST,
                node=node,
                admin=admin,
                ingress=ingress,
            )
        )
        server = lab.execute("restate", [str(restate_binary.find()), "--no-logo", "--config-file", str(config)])
        consumer = self._consumer(lab, _MODULE, f"{HOST}:{service}", load)
        consumer.wait_until(partial(is_ok, service, "/health"))
        server.wait_until(partial(is_ok, admin, "/health"))
        status, body = call(
            admin,
            "POST",
            "/deployments",
            # Over HTTP/1.1 each step would suspend the handler, and replay all the earlier ones.
            json.dumps({"uri": f"http://{HOST}:{service}", "use_http_11": not load.steps}),
        )
        if status != 201:
            raise BenchmarkError(f"Restate answered the service's registration with {status}: {body}")
        server.wait_until(
            lambda: is_ok(ingress, "/restate/health") and "bench" in call(ingress, "GET", "/restate/health")[1]
        )
        producer = self._producer(lab, _MODULE, f"http://{HOST}:{ingress}")
        return Route(self.name, lab, producer, self._ledger(lab), {"consumer": consumer.pid, "Restate": server.pid})
