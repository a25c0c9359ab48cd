"""A Postgres server of a lab's own, on default settings, so that it syncs each commit."""

import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from benchmarks.errors import BenchmarkError
from benchmarks.lab import Lab
from sidecar.cli.local.ports import HOST, free_port

MISSING = (
    "it needs Postgres, whose initdb is neither on PATH nor under /usr/lib/postgresql. "
    "Install Debian's or conda-forge's package postgresql."
)


def find() -> Path | None:
    """The folder of its programs."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return Path(found).resolve().parent if found else None


class Postgres:
    def __init__(self, lab: Lab) -> None:
        if not (programs := find()):
            raise BenchmarkError(f"Cannot run DBOS: {MISSING}")
        # Postgres does not run as root, and another user cannot enter the lab's folder.
        user = "nobody" if os.geteuid() == 0 else None
        folder = Path(lab.cleanup.enter_context(tempfile.TemporaryDirectory(prefix="sidecar-bench-")))
        if user:
            shutil.chown(folder, user)
        data, port, password = str(folder / "data"), str(free_port()), secrets.token_hex()
        (folder / "password").write_text(password)
        initdb = [programs / "initdb", "-D", data, "-U", "bench", "-A", "scram-sha-256", "--pwfile", "password"]
        made = subprocess.run(
            [*initdb, "-E", "UTF8", "--no-locale", "--no-sync"], cwd=folder, user=user, capture_output=True, text=True
        )
        if made.returncode:
            raise BenchmarkError(f"Postgres's initdb failed: {made.stderr.strip()}")
        address = ["-h", HOST, "-p", port]
        self.child = lab.execute("postgres", [str(programs / "postgres"), "-D", data, "-k", "", *address], user=user)
        lab.cleanup.callback(self.child.stop, signal.SIGQUIT)  # a kill would leave its shared memory behind
        self.child.wait_until(lambda: subprocess.run([programs / "pg_isready", "-q", *address]).returncode == 0)
        self.url = f"postgresql://bench:{password}@{HOST}:{port}/postgres"
