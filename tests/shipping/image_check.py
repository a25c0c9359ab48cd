"""Builds the image and runs it. That takes minutes and needs root, so only `make image-test` collects this file."""

import ast
import asyncio
import json
import os
import ssl
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from sidecar.cli.local.ports import free_port
from tests.harness.client import Client
from tests.shipping.programs import ROOT, run

pytestmark = [pytest.mark.tools, pytest.mark.timeout(1800)]

# `buildah run` has no read-only root, so this does what a runtime would, in a mount namespace of its own.
CONFINE = """
root=$1 user=$2; shift 2
mount --bind "$root" "$root"
mount -o remount,bind,ro "$root"
mount -t proc proc "$root/proc"
mount -t tmpfs tmpfs "$root/dev"
for device in null urandom; do touch "$root/dev/$device"; mount --bind /dev/$device "$root/dev/$device"; done
exec /usr/sbin/chroot "$root" setpriv --reuid "${user%:*}" --regid "${user#*:}" --clear-groups \
    --bounding-set=-all --inh-caps=-all --no-new-privs "$@"
"""


@dataclass
class Image:
    root: Path
    config: dict
    description: str

    def start(self, command, variables=None, **options):
        environment = dict(entry.split("=", 1) for entry in self.config["Env"]) | (variables or {})
        confined = ["unshare", "--mount", "sh", "-ec", CONFINE, "sh", self.root, self.config["User"], *command]
        return subprocess.Popen(confined, env=environment, text=True, **options)

    def run(self, command, variables=None):
        process = self.start(command, variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        output, _ = process.communicate()
        return process.returncode, output


def pip_setting(name):
    lines = run(sys.executable, "-m", "pip", "config", "list").splitlines()
    settings = dict(line.split("=", 1) for line in lines)
    found = [settings[key] for section in (":env:", "install", "global") if (key := f"{section}.{name}") in settings]
    return ast.literal_eval(found[0]) if found else None


def pip_secrets(folder):
    """This machine's index and certificates, as options for the build."""
    lines, options = ["[global]"], ["--secret", f"id=pip,src={folder / 'pip.conf'}"]
    lines += [f"{name} = {value}" for name in ("index-url", "trusted-host") if (value := pip_setting(name))]
    if certificates := pip_setting("cert") or ssl.get_default_verify_paths().cafile:
        lines.append("cert = /run/secrets/ca")
        options += ["--secret", f"id=ca,src={certificates}"]
    (folder / "pip.conf").write_text("\n".join(lines))
    return options


def megabytes(folder):
    return int(run("du", "-sb", folder).split()[0]) / 1e6


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    assert os.geteuid() == 0, "debootstrap and chroot need root"
    folder = tmp_path_factory.mktemp("image")

    def buildah(*arguments):
        storage = ["--root", folder / "storage", "--runroot", folder / "run", "--storage-driver", "vfs"]
        return run("buildah", *storage, *arguments).strip()

    try:
        run(ROOT / "docker/debian-base.sh", folder / "base")
        base = buildah("from", "scratch")
        buildah("add", base, folder / "base", "/")
        buildah("config", "--env", "PATH=/usr/local/bin:/usr/bin:/bin", base)
        buildah("commit", "--rm", base, "localhost/base")
        # Docker's format, since OCI's has no health check.
        options = ["--format", "docker", "--isolation", "chroot", "--pull-never", "--build-arg", "BASE=localhost/base"]
        buildah("build", *options, *pip_secrets(folder), "-f", ROOT / "docker/Dockerfile", "-t", "localhost/it", ROOT)
        description = buildah("inspect", "--type", "image", "localhost/it")
        root = Path(buildah("mount", buildah("from", "--pull-never", "localhost/it")))
        print(f"\nThe image has {megabytes(root):.0f} MB, of which the base is {megabytes(folder / 'base'):.0f} MB.")
        yield Image(root, json.loads(description)["Docker"]["config"], description)
    finally:
        run("rm", "-rf", "--one-file-system", folder)


async def test_it_serves_confined_and_stops_cleanly(image, fleet):
    listen = f"127.0.0.1:{free_port()}"
    variables = fleet.variables("boxed", listen=listen, ops_listen=f"127.0.0.1:{free_port()}")
    kind, *health_check = image.config["Healthcheck"]["Test"]
    assert kind == "CMD"
    assert image.run(health_check, variables)[0] == 1

    process = image.start(image.config["Entrypoint"] + image.config["Cmd"], variables)
    sidecar = Client(f"http://{listen}")
    try:
        await sidecar.until_ready()
        assert image.run(health_check, variables) == (0, "live\n")
        await sidecar.subscribe()
        # A schema makes it start its checker, a child process.
        (await sidecar.put("/v1/schemas/job.ready/1.0.0", {"type": "object"})).ok()
        (await sidecar.post("/v1/events", {"type": "job.ready", "data": 1})).problem(422)
        await sidecar.publish(data={})
        await sidecar.ack(await sidecar.take())

        lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
        status = {name: value.split() for name, _, value in (line.partition(":") for line in lines)}
        assert set(status["Uid"] + status["Gid"]) == {"65532"}
        assert {int(status[name][0], 16) for name in ("CapEff", "CapPrm", "CapBnd")} == {0}
        assert status["NoNewPrivs"] == ["1"]
        assert "Read-only file system" in image.run(["touch", "/tmp/file"])[1]

        process.terminate()
        assert await asyncio.to_thread(process.wait, 30) == 0
    finally:
        process.kill()
        process.wait()
        await sidecar.session.close()


def test_it_has_the_pinned_packages_compiled_and_no_tools(image):
    script = "import importlib.metadata as m; [print(f'{d.name}=={d.version}') for d in m.distributions()]"
    installed = set(image.run(["python", "-c", script])[1].lower().replace("_", "-").split())
    pinned = set((ROOT / "constraints.txt").read_text().lower().replace("_", "-").split())
    sources = list((image.root / "opt/sidecar/lib").rglob("*.py"))

    # redis-py needs async-timeout only before Python 3.11.3, as on Debian 12, so constraints.txt does not have it.
    assert {package.partition("==")[0] for package in installed - pinned} - {"async-timeout"} == {"agent-sidecar"}
    assert image.run(["python", "-c", "import opentelemetry.exporter.otlp.proto.http.trace_exporter"]) == (0, "")
    assert sources
    assert [path for path in sources if not any(path.parent.glob(f"__pycache__/{path.stem}.*.pyc"))] == []
    assert "SIDECAR_OPS_LISTEN=0.0.0.0:7401" in image.config["Env"]


def test_nothing_of_this_machines_mirrors_stays(image):
    urls = [*run("apt-get", "indextargets", "--format", "$(REPO_URI)").split(), pip_setting("index-url") or ""]
    hosts = {urlsplit(url).hostname for url in urls} - {None}
    files = [path for name in ("etc", "var", "root", "run", "tmp") for path in (image.root / name).rglob("*")]
    texts = {path: path.read_bytes() for path in files if not path.is_symlink() and path.is_file()}
    texts["the image's history"] = image.description.encode()

    assert hosts
    assert [place for place, text in texts.items() if any(host.encode() in text for host in hosts)] == []
    assert not (image.root / "etc/pip.conf").exists()
    assert not (image.root / "run/secrets/ca").exists()
