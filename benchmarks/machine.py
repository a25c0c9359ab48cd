"""The hardware and versions that a run's figures belong to."""

import os
import platform
import re
import subprocess
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import psutil

from benchmarks import restate_binary
from sidecar.cli.local.binaries import Binaries

_PACKAGES = (
    "agent-sidecar",
    "aiohttp",
    "uvloop",
    "nats-py",
    "redis",
    "hiredis",
    "celery",
    "kombu",
    "restate-sdk",
    "hypercorn",
)


def describe(binaries: Binaries) -> dict[str, str]:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    packages = []
    for name in _PACKAGES:
        with suppress(PackageNotFoundError):
            packages.append(f"{name} {version(name)}")
    nats, redis = (_version(it, binaries) for it in (binaries.nats, binaries.redis))
    return {
        "hardware": f"{_processor()}, {cores} cores, {psutil.virtual_memory().total / 2**30:.1f} GiB",
        "system": f"{platform.system()} {platform.release()}, Python {platform.python_version()}",
        "load at start": f"{os.getloadavg()[0]:.2f}",
        "servers": f"NATS {nats}, Redis {redis}, Restate {restate_binary.VERSION}",
        "packages": ", ".join(packages),
    }


def _processor() -> str:
    with suppress(OSError):
        if model := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()):
            return model[1]
    return platform.machine()


def _version(program: Path, binaries: Binaries) -> str:
    said = subprocess.check_output([program, "--version"], env=os.environ | binaries.env, text=True, timeout=20)
    found = re.search(r"\d+(\.\d+)+", said)
    return found[0] if found else "unknown"
