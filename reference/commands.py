"""Each command's help."""

from collections.abc import Iterator

import click

from reference.markdown import blocks
from sidecar.cli import main


def commands_page() -> str:
    return blocks(
        "# Commands", *_sections(click.Context(main, None, "sidecar", terminal_width=120, **main.context_settings))
    )


def _sections(context: click.Context) -> Iterator[str]:
    yield f"## {context.command_path}\n\n```text\n{context.get_help()}\n```"
    if isinstance(group := context.command, click.Group):
        for name in group.list_commands(context):
            if (command := group.get_command(context, name)) and not command.hidden:
                yield from _sections(click.Context(command, context, name))
