"""From the options of `sidecar step` to the body of its call."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec import Raw

from sidecar.cli.output import Failure
from sidecar.cli.payloads import as_json, present
from sidecar.cli.runs.inputs import read_value

_KINDS = ("sleep", "event", "ask", "approval", "run", "job", "all", "any")
# The kinds that an option goes with.
_ONLY_WITH = {
    "subject": ("event", "ask"),
    "in_run": ("event",),
    "data": ("ask",),
    "detach": ("ask", "approval", "run"),
    "caller": ("approval",),
    "timeout": _KINDS,
    "wait": _KINDS,
    "no_suspend": _KINDS,
}

Options = Mapping[str, Any]


def kind_of(options: Options, has_command: bool) -> str | None:
    """None for a command."""
    given = [name for name, value in options.items() if value is not None and value is not False and value != ()]
    kinds = [name for name in given if name in _KINDS]
    if len(kinds) + has_command != 1:
        raise Failure(f"Give exactly one of: -- CMD, {', '.join(map(_flag, _KINDS))}.")
    kind = kinds[0] if kinds else None
    for name in given:
        if name != kind and kind not in _ONLY_WITH[name]:
            raise Failure(f"{_flag(name)} does not go with {_flag(kind) if kind else 'a command'}.")
    return kind


def body_of(kind: str, options: Options) -> dict[str, object]:
    rest = present(timeout=options["timeout"], wait=options["wait"], caller=options["caller"] or None)
    return {kind: _value(kind, options), **rest, "suspend": not options["no_suspend"], "detach": options["detach"]}


def _value(kind: str, options: Options) -> object:
    value = options[kind]
    if kind == "event":
        return present(type=value, subject=options["subject"], run=options["in_run"])
    if kind == "ask":
        data = None if options["data"] is None else read_value(options["data"], "--data")
        return present(to=value, subject=options["subject"], data=data)
    if kind == "approval":
        return read_value(value, "--approval")
    if kind in ("run", "job"):
        return _read_body(value, _flag(kind))
    if kind in ("all", "any"):
        return [name for names in value for name in names]
    return value


def _read_body(argument: str, flag: str) -> Raw:
    try:
        if argument.lstrip().startswith("{"):
            return as_json(os.fsencode(argument))
        return as_json(sys.stdin.buffer.read() if argument == "-" else Path(argument).read_bytes())
    except OSError as error:
        raise Failure(f"{flag} takes a JSON object or a file, and cannot read {argument}: {error.strerror}.") from None
    except ValueError as error:
        raise Failure(f"{flag} is not valid JSON: {error}.") from None


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"
