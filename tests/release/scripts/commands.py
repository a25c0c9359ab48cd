"""Prints every command of the importable `sidecar` with its flags, as JSON."""

import json

import click

from sidecar.cli import main


def parameter(it):
    info = it.to_info_dict()
    facts = {key: info.get(key) for key in ("required", "nargs", "multiple", "default", "envvar", "is_flag", "count")}
    kind = {key: value for key, value in info["type"].items() if key not in ("param_type", "choices")}
    return facts | {"type": kind, "choices": dict.fromkeys(info["type"].get("choices", ()), True)}


def described(command, parent=None):
    context = click.Context(command, parent=parent, **command.context_settings)
    parameters = command.get_params(context)
    options = [it for it in parameters if isinstance(it, click.Option)]
    arguments = [it for it in parameters if isinstance(it, click.Argument)]
    names = command.list_commands(context) if isinstance(command, click.Group) else ()
    return {
        "options": {flag: parameter(it) for it in options for flag in (*it.opts, *it.secondary_opts)},
        "arguments": {position: parameter(it) for position, it in enumerate(arguments)},
        "required": sum(it.required for it in parameters),
        "runs alone": getattr(command, "invoke_without_command", True),
        "commands": {name: described(command.get_command(context, name), context) for name in names},
    }


print(json.dumps(described(main), default=lambda value: "a function" if callable(value) else str(value)))
