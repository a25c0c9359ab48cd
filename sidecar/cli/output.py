"""Writing for people and for scripts. Whatever came from an event, a name or an error is shown as text."""

import sys
from collections.abc import Mapping

import click
import msgspec

# In JSON a line break is only ever white space.
_ON_ONE_LINE = bytes.maketrans(b"\r\n", b"  ")


class Failure(click.ClickException):
    """Ends the command with one line and exit status 1."""

    def format_message(self) -> str:
        return printable(self.message)


def printable(text: str) -> str:
    """On one line, with whatever a terminal would act on spelled out."""
    if text.isprintable():
        return text
    return "".join(it if it.isprintable() else it.encode("unicode_escape").decode() for it in text)


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 3] + "..."


def encodable(text: str) -> str:
    """With what standard output's encoding lacks spelled out."""
    return text.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding)


def say(line: str = "") -> None:
    click.echo(encodable(printable(line)))


def note(line: str) -> None:
    """For the person, even when a script reads the output."""
    click.echo(printable(line), err=True)


def json_line(value: object) -> bytes:
    """Raw parts keep their digits, escapes and key order."""
    return msgspec.json.encode(value).translate(_ON_ONE_LINE) + b"\n"


def print_json(value: object) -> None:
    click.echo(json_line(value), nl=False)


def plain(value: msgspec.Raw) -> str:
    """A JSON value as a person would write it: text without its quotes, anything else as it is."""
    try:
        return msgspec.json.decode(value, type=str | None) or ""
    except msgspec.DecodeError:
        return json_line(value).decode(errors="replace").strip()


def plain_fields(document: msgspec.Raw) -> Mapping[str, str]:
    return {name: plain(value) for name, value in msgspec.json.decode(document, type=dict[str, msgspec.Raw]).items()}


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"
