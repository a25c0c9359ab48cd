"""A command as a step: its stdout is the result, and comes back byte for byte."""

import base64
import os
import re
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress

import click
import msgspec
from msgspec import Raw, Struct

from sidecar.cli.output import Failure, json_line
from sidecar.cli.steps.taking import Answer, Ending, Step
from sidecar.core.formats.limits import REQUEST_BYTES
from sidecar.core.formats.names import shown

_CHUNK_BYTES = 64 * 1024


class _Binary(Struct, forbid_unknown_fields=True):
    """The result for output that is not UTF-8."""

    stdout_base64: str


def run_once(step: Step, argv: Sequence[str]) -> None:
    answer = step.find() or _record(step, _output_of(step, argv))
    if answer.state == "waiting":
        raise Failure(f"The step {shown(step.name)} exists already, and waits for something. Choose another name.")
    step.require_no_failure(answer)
    click.echo(_as_output(answer.result), nl=False)


def _output_of(step: Step, argv: Sequence[str]) -> bytes:
    """Exits as the command did, unless that has succeeded. The output is cut once it is over the limit."""
    try:
        command = subprocess.Popen(argv, stdout=subprocess.PIPE, env=_environment(step))
    except OSError as error:
        status = 127 if isinstance(error, FileNotFoundError) else 126
        raise Ending(f"Cannot run {shown(argv[0])}: {error.strerror}.", status) from None
    with command:
        assert command.stdout
        output = command.stdout.read(REQUEST_BYTES + 1)
        while command.stdout.read(_CHUNK_BYTES):
            pass
    if status := command.returncode:
        click.echo(output, nl=False)
        sys.exit(status if status > 0 else 128 - status)
    return output


def _environment(step: Step) -> dict[str, str]:
    """Each URL that leads to the delivery's proxy, or to an outer step's, leads to this step's."""
    proxy = re.compile(rf"{re.escape(step.delivery_path)}(?:/steps/[^/]+)?((?:/output)?/proxy/)")
    return {name: proxy.sub(lambda it: step.path + it[1], value) for name, value in os.environ.items()}


def _record(step: Step, output: bytes) -> Answer:
    # Text even if it is JSON, which would lose the white space around it.
    try:
        result = msgspec.json.encode(output.decode())
    except UnicodeDecodeError:
        result = msgspec.json.encode(_Binary(base64.b64encode(output).decode()))
    if len(result) > REQUEST_BYTES:
        raise Failure(
            f"The command has run, but is not recorded: as JSON, its output is over {REQUEST_BYTES} bytes (16 MiB)."
        )
    return step.take({"result": Raw(result), "suspend": False})


def _as_output(result: Raw) -> bytes:
    with suppress(ValueError):
        kept = msgspec.json.decode(result, type=str | _Binary)
        return kept.encode() if isinstance(kept, str) else base64.b64decode(kept.stdout_base64, validate=True)
    return json_line(result)  # something else has recorded it
