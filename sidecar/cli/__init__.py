"""The `sidecar` command. Each subcommand is the `command` of its module in `commands`, imported when it is used."""

import gc
import importlib
import signal

import click

from sidecar import __version__

_COMMANDS = (
    "demo",
    "dev",
    "advance",
    "serve",
    "work",
    "step",
    "mcp",
    "lease",
    "run",
    "schedule",
    "jobs",
    "publish",
    "tail",
    "state",
    "status",
    "usage",
    "tenant",
    "erase",
    "dead",
    "audit",
    "health",
    "doctor",
    "durability",
    "region",
    "recover",
    "backup",
    "restore",
    "mirror",
)


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"{__name__}.commands.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> object:
        # Nearly all garbage here is freed by reference counts. Looking for the rest so often slows imports and replies.
        gc.set_threshold(20_000)
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            # Whoever pressed Ctrl-C needs no message about it.
            ctx.exit(128 + signal.SIGINT)


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="sidecar")
def main() -> None:
    """Hand work between AI agents over plain HTTP, with nothing lost or done twice.

    New here? `sidecar demo` shows it, and `sidecar dev` starts a sidecar to try it with curl.

    Commands find the sidecar by --url or SIDECAR_URL, or else by SIDECAR_SOCKET or SIDECAR_LISTEN, which may be in
    SIDECAR_CONFIG. They send SIDECAR_API_TOKEN, and ignore web proxies. They exit 0 for success, 1 for a failure, 2 for
    bad usage and 130 after Ctrl-C. With --json, payloads keep their digits and their order of keys.

    \b
    Examples:
      sidecar publish note.written '{"text": "hello"}'
      sidecar work counter --types note.written --emit note.counted -- wc -c
      sidecar tail --from-start
    """
