import subprocess
import sys

import click
import pytest
from click.testing import CliRunner

from sidecar.cli import main

COMMANDS = main.list_commands(click.Context(main))
SUBCOMMANDS = [f"dead {name}" for name in ("list", "show", "retry", "drop")]
SUBCOMMANDS += [f"run {name}" for name in ("submit", "fork", "show", "list", "cap", "cancel", "retry", "resolve")]
SUBCOMMANDS += [f"tenant {name}" for name in ("list", "show", "set", "delete")]
SUBCOMMANDS += ["jobs list", "jobs show"]
SUBCOMMANDS += [f"state {name}" for name in ("get", "put", "list", "watch", "history")]


def test_the_help_lists_every_command():
    listed = CliRunner().invoke(main, ["--help"]).output.partition("Commands:")[2]
    assert [line.split()[0] for line in listed.strip().splitlines()] == COMMANDS
    assert "..." not in listed


@pytest.mark.parametrize("name", COMMANDS + SUBCOMMANDS)
def test_every_help_has_an_example(name):
    assert f"sidecar {name}" in CliRunner().invoke(main, [*name.split(), "--help"]).output.partition("Example")[2]


def loaded_by(*modules):
    code = f"import sys, {', '.join(f'sidecar.cli.{name}' for name in modules)}; print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", code], text=True).split())


def test_clients_load_nothing_heavy():
    loaded = loaded_by(*(f"commands.{name}" for name in COMMANDS))
    assert not loaded & {
        "sidecar.daemon",
        "pydantic",
        "nats",
        "redis",
        "aiohttp",
        "rich",
    }


def test_serve_loads_no_client_code():
    assert not loaded_by("commands.serve", "hosting") & {"rich", "sidecar.cli.client"}
