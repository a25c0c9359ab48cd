"""Runs the official clients of other protocols, which `make clients` installs apart from the sidecar's packages."""

import asyncio
import json
from asyncio.subprocess import PIPE
from pathlib import Path

from tests.harness.fleet import clean_environment

FOLDER = Path(__file__).parent
VENV = FOLDER.parents[1] / ".venv"
PYTHON = VENV / "clients" / "bin" / "python"
# Some clients need Node 22. Where the system's is older, .ci/run puts one here.
_NEWER_NODE = VENV / "conda-node" / "bin" / "node"
NODE = _NEWER_NODE if _NEWER_NODE.exists() else "node"


async def run(*command, **variables):
    """The exit status, and stdout and stderr as text."""
    environment = clean_environment(OTEL_SDK_DISABLED="true", DO_NOT_TRACK="1", **variables)
    process = await asyncio.create_subprocess_exec(*map(str, command), stdout=PIPE, stderr=PIPE, env=environment)
    try:
        output, errors = await process.communicate()
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
    return process.returncode, output.decode(), errors.decode()


async def report_of(script, *arguments, **variables):
    """Run a .py or .mjs script of this folder, which must succeed, and return the JSON that it prints."""
    interpreter = [PYTHON, "-P"] if script.endswith(".py") else [NODE]
    status, output, errors = await run(*interpreter, FOLDER / script, *arguments, **variables)
    assert status == 0, errors
    return json.loads(output)
