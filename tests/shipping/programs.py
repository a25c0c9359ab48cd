"""The outside programs that these tests run."""

import os
import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]


def find(name):
    path = shutil.which(name, path=os.pathsep.join([*os.get_exec_path(), str(ROOT / ".venv/conda/bin")]))
    assert path, f"{name} is not on PATH; docs/guides/deploy.md lists what these tests need"
    return path


class Refused(AssertionError):
    """A program exited with an error. The message is what it printed."""


def run(program, *arguments, **options):
    result = subprocess.run([find(program), *arguments], capture_output=True, text=True, **options)
    if result.returncode:
        raise Refused(result.stdout + result.stderr)
    return result.stdout
