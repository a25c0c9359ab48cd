"""Runs containers as processes on loopback, with only their hosts, ports and mount paths changed."""

import asyncio
import base64
import os
import re
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import aiohttp

from sidecar.cli.local.ports import HOST, free_port
from tests.harness.client import Client
from tests.shipping.charts import containers_of, pod_of
from tests.shipping.programs import ROOT

ENTRYPOINT = ["sidecar"]


class Node:
    def __init__(self, binaries, folder):
        self.folder = folder
        self.objects = {}
        self.secrets = {}
        self.ports = {"4222": free_port(), "6379": free_port()}
        self._processes = []
        self._clients = []
        # Stands for what the images have.
        path = [Path(sys.executable).parent, binaries.nats.parent, binaries.redis.parent, os.defpath]
        self._environment = {"PATH": os.pathsep.join(map(str, path)), "PYTHONPATH": str(ROOT), **binaries.env}
        self._redis = binaries.redis
        folder.mkdir()

    def apply(self, objects, **secrets):
        self.objects, self.secrets = objects, secrets
        for (kind, name), it in objects.items():
            if kind == "Secret":
                self.secrets[name] = {key: base64.b64decode(value).decode() for key, value in it["data"].items()}

    def pod(self, kind, name):
        return Pod(self, name, pod_of(self.objects[kind, name]))

    def spawn(self, command, variables):
        program = self._redis if command[0] == "redis-server" else command[0]
        with (self.folder / f"{len(self._processes)}.log").open("wb") as log:
            environment = self._environment | variables
            process = subprocess.Popen(
                [program, *command[1:]], env=environment, stdout=log, stderr=log, cwd=self.folder
            )
        self._processes.append(process)
        return process

    def client(self, port, scheme="http", **options):
        self._clients.append(Client(f"{scheme}://{HOST}:{port}", **options))
        return self._clients[-1]

    async def close(self):
        for process in reversed(self._processes):
            process.kill()
            process.wait()
        for client in self._clients:
            await client.session.close()
        logs = "".join(path.read_text() for path in sorted(self.folder.glob("*.log")))
        print(logs)
        assert "Traceback" not in logs
        assert "unknown variable" not in logs


class Pod:
    def __init__(self, node, name, spec):
        self.node = node
        self.spec = spec
        self.folder = node.folder / name
        self.ports = node.ports | {port: free_port() for port in ("7400", "7401", "7402", "7403")}
        self.containers = {name: Container(self, it) for name, it in containers_of(spec).items()}

    def files(self, volume_name):
        volume = next((it for it in self.spec["volumes"] if it["name"] == volume_name), {})
        if "configMap" in volume:
            return self.node.objects["ConfigMap", volume["configMap"]["name"]]["data"]
        sources = [source["secret"] for source in volume.get("projected", {}).get("sources", [])]
        return {item["path"]: self.node.secrets[it["name"]][item["key"]] for it in sources for item in it["items"]}


class Container:
    def __init__(self, pod, spec):
        self.pod = pod
        self.spec = spec
        self.process = None
        self._mounts = {it["mountPath"]: pod.folder / it["name"] for it in spec.get("volumeMounts", [])}
        hosts = ["0.0.0.0", *(name for kind, name in pod.node.objects if kind == "Service")]
        self._local = dict.fromkeys(hosts, HOST) | pod.ports | self._mounts
        self._variables = {}

    def _localise(self, text):
        names = "|".join(map(re.escape, self._local))
        return re.sub(rf"(?<![\w-])({names})(?![\w-])", lambda found: str(self._local[found[0]]), text)

    def _expand(self, text):
        return re.sub(r"\$\((\w+)\)", lambda found: self._variables[found[1]], self._localise(text))

    def mount(self):
        """Again, it replaces each file in one step, as the kubelet does."""
        for folder in self._mounts.values():
            folder.mkdir(parents=True, exist_ok=True)
            for name, text in self.pod.files(folder.name).items():
                (folder / "new").write_text(self._localise(text))
                (folder / "new").replace(folder / name)

    def start(self):
        self.mount()
        for variable in self.spec.get("env", []):
            source = variable.get("valueFrom", {}).get("secretKeyRef")
            value = self.pod.node.secrets[source["name"]][source["key"]] if source else self._expand(variable["value"])
            self._variables[variable["name"]] = value
        # The API's port is a default, so it is mapped here. The other roles have turned it off.
        if {"SIDECAR_INGRESS_LISTEN", "SIDECAR_PUBLIC_LISTEN"}.isdisjoint(self._variables):
            self._variables["SIDECAR_LISTEN"] = self._localise("0.0.0.0:7400")
        command = self.spec.get("command", ENTRYPOINT) + self.spec.get("args", [])
        self.process = self.pod.node.spawn([self._expand(word) for word in command], self._variables)
        return self

    async def hook(self, name):
        process = self.pod.node.spawn(self.spec["lifecycle"][name]["exec"]["command"], self._variables)
        return await asyncio.to_thread(process.wait, 60)

    async def stop(self):
        self.process.terminate()
        return await asyncio.to_thread(self.process.wait, 30)

    def port(self, name):
        (number,) = [port["containerPort"] for port in self.spec["ports"] if port["name"] == name]
        return self.pod.ports[str(number)]

    async def passes(self, kind):
        probe = self.spec[f"{kind}Probe"]
        with suppress(OSError, aiohttp.ClientError):
            if "tcpSocket" in probe:
                socket.create_connection((HOST, self.port(probe["tcpSocket"]["port"]))).close()
                return True
            url = f"http://{HOST}:{self.port(probe['httpGet']['port'])}{probe['httpGet']['path']}"
            async with aiohttp.request("GET", url) as reply:
                return reply.status < 400
        return False
