"""Keys and their changes, for people."""

import msgspec
from msgspec import Raw, Struct

from sidecar.cli.output import counted, json_line, say, shortened
from sidecar.cli.state_reading import Snapshot
from sidecar.cli.tables import print_table

_SHOWN_CHARACTERS = 200


class _Version(Struct):
    key: str
    value: Raw
    revision: int
    updated_at: str
    agent: str | None = None
    region: str | None = None
    expires_at: str | None = None
    deleted: bool = False
    expired: bool = False


class Space(Struct):
    name: str
    mode: str
    revision: int
    scope: str = "local"
    regions: list[str] = []
    warnings: list[str] = []


def print_spaces(spaces: list[Space]) -> None:
    rows = [[it.name, it.scope, ",".join(it.regions) or "-", it.mode, it.revision] for it in spaces]
    if rows:
        print_table(("space", "scope", "shared with", "mode", "revision"), rows)
    else:
        say("There are no spaces.")
    for warning in (text for it in spaces for text in it.warnings):
        say(f"Warning: {warning}")


def print_keys(snapshot: Snapshot) -> None:
    rows = [
        [it.key, it.revision, _writer(it), it.updated_at, it.expires_at or "-", _outcome(it)]
        for it in map(_version, snapshot.items)
    ]
    if rows:
        print_table(("key", "revision", "agent", "updated", "expires", "value"), rows)
    say(f"{counted(len(rows), 'key')} at revision {snapshot.revision}.")


def print_history(changes: list[Raw]) -> None:
    rows = [[it.revision, it.updated_at, _writer(it), _outcome(it)] for it in map(_version, changes)]
    print_table(("revision", "time", "agent", "value"), rows)


def print_change(change: Raw) -> None:
    it = _version(change)
    say(f"{it.revision}  {it.updated_at}  {it.key}  agent={_writer(it)}  {_outcome(it)}")


def _version(document: Raw) -> _Version:
    return msgspec.json.decode(document, type=_Version)


def _writer(version: _Version) -> str:
    return f"{version.agent or ''}@{version.region}" if version.region else version.agent or "-"


def _outcome(version: _Version) -> str:
    if version.deleted:
        return "(expired)" if version.expired else "(deleted)"
    return shortened(json_line(version.value).decode().strip(), _SHOWN_CHARACTERS)
