"""Runs the demo in a session of its own, so that whichever of the two processes dies, the other cleans up."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

_CLEAN_UP_SECONDS = 5


def run_demo(data_folder: Path, flags: list[str]) -> int:
    """Returns the exit status."""
    data_folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder = tempfile.mkdtemp(prefix="demo-", dir=data_folder)
    try:
        # The director leaves when its input ends, which it does even if this process is killed.
        director = subprocess.Popen(
            [sys.executable, "-m", "sidecar.cli.demo.director", folder, *flags],
            cwd=Path(__file__).parents[3],  # imports this copy of the package, wherever the user stands
            env={name: value for name, value in os.environ.items() if not name.startswith("SIDECAR_")},
            stdin=subprocess.PIPE,
            start_new_session=True,
        )
        try:
            return 0 if director.wait() == 0 else 1
        finally:
            try:
                with suppress(subprocess.TimeoutExpired):
                    director.communicate(timeout=_CLEAN_UP_SECONDS)
            finally:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(director.pid, signal.SIGKILL)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
