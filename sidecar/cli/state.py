"""sidecar state"""

import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import click
import msgspec
from msgspec import Raw, Struct

from sidecar.cli.client import TIMEOUT_SECONDS, Client, Outage, Refused, segment
from sidecar.cli.options import DURATION, NAME, json_option, url_option
from sidecar.cli.output import Failure, counted, json_line, note, print_json, say, shortened
from sidecar.cli.payloads import as_json
from sidecar.cli.tables import print_table
from sidecar.formats.limits import BATCH_ITEMS

_WAIT_SECONDS = 60
_PAUSE_SECONDS = 0.5
_SHOWN_CHARACTERS = 200

_space_argument = click.argument("space", type=NAME)
_key_argument = click.argument("key", type=NAME)
_prefix_option = click.option("--prefix", metavar="TEXT", help="Only the keys that start with this.")
_at_option = click.option("--at", metavar="REVISION", help="As it was at this revision of the space.")


class _Version(Struct):
    key: str
    value: Raw
    revision: int
    updated_at: str
    agent: str | None = None
    expires_at: str | None = None
    deleted: bool = False
    expired: bool = False


class _Written(Struct):
    revision: int


class _Listing(Struct):
    items: list[Raw]
    revision: int
    cursor: str | None


class _Changes(Struct):
    changes: list[Raw]
    cursor: str


class _Snapshot(NamedTuple):
    items: list[Raw]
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
    if as_json:
        print_json(document)
    elif sys.stdout.isatty():
        say(json_line(_version(document).value).decode().strip())
    else:
        click.echo(bytes(_version(document).value))


@command.command("put")
@_space_argument
@_key_argument
@click.argument("value", metavar="VALUE|-")
@click.option("--if-revision", type=int, metavar="N", help="Only if the key is at this revision; 0 if it is absent.")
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
    snapshot = _snapshot(Client.find(url), space, prefix, at)
    if as_json:
        print_json(snapshot._asdict())
    else:
        _print_keys(snapshot)


@command.command("watch")
@_space_argument
@_prefix_option
@click.option("--after", metavar="REVISION", help="Begin after this revision, with no snapshot.")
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
    # Python drops a KeyboardInterrupt that lands in a finalizer, and there is nothing here to clean up.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    for news in _follow(Client.find(url), space, prefix, after or None):
        if as_json:
            print_json(news._asdict() if isinstance(news, _Snapshot) else news)
        elif isinstance(news, _Snapshot):
            _print_keys(news)
        else:
            it = _version(news)
            say(f"{it.revision}  {it.updated_at}  {it.key}  agent={it.agent or '-'}  {_outcome(it)}")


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
    elif rows := [[it.revision, it.updated_at, it.agent or "-", _outcome(it)] for it in map(_version, changes)]:
        print_table(("revision", "time", "agent", "value"), rows)
    else:
        say(f"The history of {space} has no change to {key}.")


def _key_path(space: str, key: str) -> str:
    return f"/v1/state/{segment(space)}/{segment(key)}"


def _read_value(argument: str, is_text: bool) -> Raw | str:
    content = sys.stdin.buffer.read() if argument == "-" else os.fsencode(argument)
    if not is_text:
        try:
            return as_json(content)
        except ValueError as error:
            # Most likely a slip in quoting, which a reader would be the first to notice.
            if content.lstrip().startswith((b"{", b"[")):
                raise Failure(f"The value is not valid JSON: {error}. To store it as text, add --text.") from None
    with suppress(UnicodeDecodeError):
        return content.decode()
    raise Failure("The value must be UTF-8 text.")


def _snapshot(client: Client, space: str, prefix: str | None, at: str | None) -> _Snapshot:
    items: list[Raw] = []
    start = {"at": at}
    while True:
        query = {"prefix": prefix, "limit": BATCH_ITEMS, **start}
        page = client.call("GET", f"/v1/state/{segment(space)}", into=_Listing, query=query)
        items += page.items
        if not page.cursor:
            return _Snapshot(items, page.revision)
        start = {"cursor": page.cursor}


def _follow(client: Client, space: str, prefix: str | None, after: str | None) -> Iterator[_Snapshot | Raw]:
    def poll(after: str | None, wait: int) -> _Changes:
        query = {"prefix": prefix, "after": after, "wait": wait, "limit": BATCH_ITEMS}
        path = f"/v1/watch/{segment(space)}"
        return client.call("GET", path, into=_Changes, query=query, timeout=wait + TIMEOUT_SECONDS)

    has_begun = has_complained = False
    while True:
        news: list[_Snapshot | Raw]
        try:
            if after is None:
                # Unlike a listing's revision, this cursor is refused if Redis loses the history that led to it.
                cursor = poll(None, 0).cursor
                news = [_snapshot(client, space, prefix, cursor)]
            else:
                page = poll(after, _WAIT_SECONDS if has_begun else 0)
                cursor, news = page.cursor, list(page.changes)
        except Refused as refusal:
            if refusal.code != "history_gone":
                raise
            note("The history does not go on from here, so changes may have been missed. A new snapshot follows.")
            cursor, news = "", []
        except Outage as outage:
            if not has_begun:
                raise
            if not has_complained:
                note(f"{outage.message} Trying again.")
            has_complained = True
            time.sleep(_PAUSE_SECONDS)
            continue
        yield from news
        if has_begun and not news:
            time.sleep(_PAUSE_SECONDS)  # a sidecar that is shutting down answers at once
        after, has_begun, has_complained = cursor or None, True, False


def _version(document: Raw) -> _Version:
    return msgspec.json.decode(document, type=_Version)


def _outcome(version: _Version) -> str:
    if version.deleted:
        return "(expired)" if version.expired else "(deleted)"
    return shortened(json_line(version.value).decode().strip(), _SHOWN_CHARACTERS)


def _print_keys(snapshot: _Snapshot) -> None:
    rows = [
        [it.key, it.revision, it.agent or "-", it.updated_at, it.expires_at or "-", _outcome(it)]
        for it in map(_version, snapshot.items)
    ]
    if rows:
        print_table(("key", "revision", "agent", "updated", "expires", "value"), rows)
    say(f"{counted(len(rows), 'key')} at revision {snapshot.revision}.")
