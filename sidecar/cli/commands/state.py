"""sidecar state"""

import re
import sys

import click
import msgspec
from msgspec import Raw, Struct

from sidecar.cli.client import Client, segment
from sidecar.cli.options import DURATION, json_option, url_option
from sidecar.cli.output import Failure, json_line, print_json, say
from sidecar.cli.payloads import as_text, read_payload
from sidecar.cli.state_reading import NOW, Snapshot, follow, read_snapshot
from sidecar.cli.state_tables import Space, print_change, print_history, print_keys, print_spaces
from sidecar.cli.waiting import die_on_interrupt
from sidecar.core.formats.names import check_name, shown


def _name(_: click.Context, param: click.Parameter, text: str) -> str:
    try:
        return check_name(text)
    except ValueError as error:
        raise Failure(f"{param.human_readable_name}: {error}") from None


def _revision(_: click.Context, param: click.Parameter, text: str | None) -> str | None:
    """Refuses an empty one too, which the API would take for none: it is most likely an unset variable."""
    if text is None or re.fullmatch(r"[0-9]+(-[0-9]+)?", text) or (param.name, text) == ("after", NOW):
        return text
    raise Failure(f"{param.opts[-1]}: {shown(text)} is not a revision, such as 7")


_space_argument = click.argument("space", callback=_name)
_key_argument = click.argument("key", callback=_name)
_prefix_option = click.option("--prefix", metavar="TEXT", help="Only the keys that start with this.")
_at_option = click.option(
    "--at", metavar="REVISION", callback=_revision, help="As it was at this revision of the space."
)


class _Item(Struct):
    value: Raw


class _Written(Struct):
    revision: int


@click.group("state")
def command() -> None:
    """Read, write and watch shared state.

    A space holds keys with JSON values. Each change to a space gets its next revision.

    \b
    Examples:
      sidecar state put notes plan '{"step": 1}'
      sidecar state get notes plan
      sidecar state watch notes
    """


@command.command("get")
@_space_argument
@_key_argument
@_at_option
@click.option("--max-staleness", type=DURATION, help="How old the answer may be; 0 asks Redis. Default: the space's.")
@json_option
@url_option
def get(space: str, key: str, at: str | None, max_staleness: float | None, as_json: bool, url: str | None) -> None:
    """Print a key's value.

    It is the JSON that was stored, byte for byte, and a newline. With --json, the revision, agent and times come too.

    \b
    Examples:
      sidecar state get notes plan --at 7
      sidecar state get notes plan --json | jq .revision
    """
    query = {"at": at, "max_staleness": None if max_staleness is None else f"{max_staleness:f}"}
    document = Client.find(url).call("GET", _key_path(space, key), into=Raw, query=query)
    value = msgspec.json.decode(document, type=_Item).value
    if as_json:
        print_json(document)
    elif sys.stdout.isatty():
        say(json_line(value).decode().strip())
    else:
        click.echo(bytes(value))


@command.command("put")
@_space_argument
@_key_argument
@click.argument("value", metavar="VALUE|-")
@click.option(
    "--if-revision",
    type=click.IntRange(min=0),
    metavar="N",
    help="Only if the key is at this revision; 0 if it is absent.",
)
@click.option("--ttl", type=DURATION, help="Delete the key after this long, such as 30s or 1h.")
@click.option("--text", "is_text", is_flag=True, help="Store VALUE as text, even if it looks like JSON.")
@json_option
@url_option
def put(
    space: str,
    key: str,
    value: str,
    if_revision: int | None,
    ttl: float | None,
    is_text: bool,
    as_json: bool,
    url: str | None,
) -> None:
    """Set a key's value.

    VALUE is JSON if it parses, else text; - reads it from stdin. Put -- before a negative number.

    \b
    Examples:
      sidecar state put notes plan '{"step": 2}' --if-revision 7
      git log -1 | sidecar state put notes commit - --ttl 1h
    """
    fields = {"value": _read_value(value, is_text), "if_revision": if_revision, "ttl": ttl}
    body = {name: it for name, it in fields.items() if it is not None}
    written = Client.find(url).call("PUT", _key_path(space, key), body, into=_Written)
    if as_json:
        print_json(written)
    else:
        say(f"Stored {key} at revision {written.revision}.")


@command.command("delete")
@_space_argument
@_key_argument
@click.option("--if-revision", type=click.IntRange(min=0), metavar="N", help="Only if the key is at this revision.")
@click.option("--purge", is_flag=True, help="Also remove its history, even if the key is deleted already.")
@json_option
@url_option
def delete(space: str, key: str, if_revision: int | None, purge: bool, as_json: bool, url: str | None) -> None:
    """Delete a key.

    Its earlier values stay in the history, and take room, unless you add --purge.

    \b
    Example:
      sidecar state delete notes plan --purge
    """
    body, query = {"if_revision": if_revision}, {"purge": "true" if purge else None}
    written = Client.find(url).call("DELETE", _key_path(space, key), body, into=_Written, query=query)
    if as_json:
        print_json(written)
    else:
        say(f"{'Purged' if purge else 'Deleted'} {key} at revision {written.revision}.")


@command.command("drop")
@_space_argument
@json_option
@url_option
def drop(space: str, as_json: bool, url: str | None) -> None:
    """Remove a space, with its keys, history and settings.

    \b
    Example:
      sidecar state drop notes
    """
    written = Client.find(url).call("DELETE", f"/v1/spaces/{segment(space)}", into=_Written)
    if as_json:
        print_json(written)
    else:
        say(f"Removed {space} at revision {written.revision}.")


@command.command("spaces")
@json_option
@url_option
def spaces(as_json: bool, url: str | None) -> None:
    """List the spaces, each with its scope and the regions that share it.

    \b
    Example:
      sidecar state spaces
    """
    found = list(Client.find(url).items("/v1/spaces", "spaces", all="true"))
    if as_json:
        print_json({"spaces": found})
    else:
        print_spaces([msgspec.json.decode(it, type=Space) for it in found])


@command.command("list")
@_space_argument
@_prefix_option
@_at_option
@json_option
@url_option
def list_keys(space: str, prefix: str | None, at: str | None, as_json: bool, url: str | None) -> None:
    """List a space's keys, all as of one revision.

    \b
    Example:
      sidecar state list notes --prefix draft/
    """
    snapshot = read_snapshot(Client.find(url), space, prefix, at)
    if as_json:
        print_json(snapshot._asdict())
    else:
        print_keys(snapshot)


@command.command("watch")
@_space_argument
@_prefix_option
@click.option(
    "--after", metavar="REVISION", callback=_revision, help="Begin after this revision, or `now`, with no snapshot."
)
@json_option
@url_option
def watch(space: str, prefix: str | None, after: str | None, as_json: bool, url: str | None) -> None:
    """Print a snapshot of a space, and then each change.

    If the sidecar restarts, it goes on where it was. If the history no longer reaches back that far, it says so and
    prints a new snapshot. With --json, a snapshot is one line with "items", and a change is one line with "key".

    \b
    Examples:
      sidecar state watch notes --prefix draft/
      sidecar state watch notes --after 7 --json
    """
    die_on_interrupt()
    for news in follow(Client.find(url), space, prefix, after):
        if as_json:
            print_json(news._asdict() if isinstance(news, Snapshot) else news)
        elif isinstance(news, Snapshot):
            print_keys(news)
        else:
            print_change(news)


@command.command("history")
@_space_argument
@_key_argument
@json_option
@url_option
def history(space: str, key: str, as_json: bool, url: str | None) -> None:
    """List a key's changes that are still kept, newest first.

    \b
    Example:
      sidecar state history notes plan
    """
    changes = list(Client.find(url).items(f"{_key_path(space, key)}/history", "changes"))
    if as_json:
        print_json({"changes": changes})
    elif changes:
        print_history(changes)
    else:
        say(f"The history of {space} has no change to {key}.")


def _key_path(space: str, key: str) -> str:
    return f"/v1/state/{segment(space)}/{segment(key)}"


def _read_value(argument: str, is_text: bool) -> Raw | str:
    try:
        payload = read_payload(argument, is_text)
    except ValueError as error:
        raise Failure(f"The value is not valid JSON: {error}. To store it as text, add --text.") from None
    return payload if isinstance(payload, Raw) else as_text(payload, "The value")
