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
    expires_at: str | None = None
    deleted: bool = False
    expired: bool = False


def print_keys(snapshot: Snapshot) -> None:
    rows = [
        [it.key, it.revision, it.agent or "-", it.updated_at, it.expires_at or "-", _outcome(it)]
        for it in map(_version, snapshot.items)
    ]
    if rows:
        print_table(("key", "revision", "agent", "updated", "expires", "value"), rows)
    say(f"{counted(len(rows), 'key')} at revision {snapshot.revision}.")


def print_history(changes: list[Raw]) -> None:
    rows = [[it.revision, it.updated_at, it.agent or "-", _outcome(it)] for it in map(_version, changes)]
    print_table(("revision", "time", "agent", "value"), rows)


def print_change(change: Raw) -> None:
    it = _version(change)
    say(f"{it.revision}  {it.updated_at}  {it.key}  agent={it.agent or '-'}  {_outcome(it)}")


def _version(document: Raw) -> _Version:
    return msgspec.json.decode(document, type=_Version)


def _outcome(version: _Version) -> str:
    if version.deleted:
        return "(expired)" if version.expired else "(deleted)"
    return shortened(json_line(version.value).decode().strip(), _SHOWN_CHARACTERS)
