"""The hardware and versions that a run's figures belong to."""

import os
import platform
import re
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import psutil

from benchmarks import postgres, restate_binary
from sidecar.cli.local.binaries import Binaries

_PACKAGES = (
    "agent-sidecar",
    "aiohttp",
    "uvloop",
    "nats-py",
    "redis",
    "hiredis",
    "kombu",
    "restate-sdk",
    "hypercorn",
    "psycopg",
)
_PEERS = {"Celery": "celery", "DBOS": "dbos"}
_ROOT = Path(__file__).parent.parent


def describe(binaries: Binaries) -> dict[str, str]:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    peers = [*_installed(_PEERS), f"Restate {restate_binary.VERSION}"]
    if programs := postgres.find():
        peers.append(f"Postgres {_version(programs / 'postgres', binaries)}")
    nats, redis = (_version(it, binaries) for it in (binaries.nats, binaries.redis))
    return {
        "commit": _commit(),
        "hardware": f"{_processor()}, {cores} cores, {psutil.virtual_memory().total / 2**30:.1f} GiB",
        "system": f"{platform.system()} {platform.release()}, Python {platform.python_version()}",
        "load at start": f"{os.getloadavg()[0]:.2f}",
        "servers": f"NATS {nats}, Redis {redis}",
        "peers": ", ".join(peers),
        "packages": ", ".join(_installed({name: name for name in _PACKAGES})),
    }


def _installed(packages: Mapping[str, str]) -> list[str]:
    found = []
    for name, package in packages.items():
        with suppress(PackageNotFoundError):
            found.append(f"{name} {version(package)}")
    return found


def _commit() -> str:
    """With a plus if the sidecar or the benchmarks have changes that it lacks."""
    git = partial(subprocess.check_output, cwd=_ROOT, text=True, stderr=subprocess.DEVNULL)
    try:
        changes = git(["git", "status", "--porcelain", "sidecar", "benchmarks"])
        return git(["git", "rev-parse", "--short", "HEAD"]).strip() + ("+" if changes else "")
    except (OSError, subprocess.CalledProcessError):
        return "unknown"


def _processor() -> str:
    with suppress(OSError):
        if model := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()):
            return model[1]
    return platform.machine()


def _version(program: Path, binaries: Binaries) -> str:
    said = subprocess.check_output([program, "--version"], env=os.environ | binaries.env, text=True, timeout=20)
    found = re.search(r"\d+(\.\d+)+", said)
    return found[0] if found else "unknown"
