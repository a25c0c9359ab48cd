"""Reading a whole space for `sidecar state`, once or as it changes."""

import time
from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Raw, Struct

from sidecar.cli.client import TIMEOUT_SECONDS, Client, Outage, Refused, segment
from sidecar.cli.output import note
from sidecar.cli.waiting import PAUSE_SECONDS
from sidecar.core.formats.limits import BATCH_ITEMS

NOW = "now"

_WAIT_SECONDS = 60


class _Listing(Struct):
    items: list[Raw]
    revision: int
    cursor: str | None


class _Changes(Struct):
    changes: list[Raw]
    revision: int
    cursor: str


class Snapshot(NamedTuple):
    items: list[Raw]
    revision: int


def read_snapshot(client: Client, space: str, prefix: str | None, at: str | None) -> Snapshot:
    items: list[Raw] = []
    start = {"at": at}
    while True:
        query = {"prefix": prefix, "limit": BATCH_ITEMS, **start}
        page = client.call("GET", f"/v1/state/{segment(space)}", into=_Listing, query=query)
        items += page.items
        if not page.cursor:
            return Snapshot(items, page.revision)
        start = {"cursor": page.cursor}


def follow(client: Client, space: str, prefix: str | None, after: str | None) -> Iterator[Snapshot | Raw]:
    def poll(after: str | None, wait: int) -> _Changes:
        query = {"prefix": prefix, "after": after, "wait": wait, "limit": BATCH_ITEMS}
        path = f"/v1/watch/{segment(space)}"
        return client.call("GET", path, into=_Changes, query=query, timeout=wait + TIMEOUT_SECONDS)

    if after == NOW:
        start = poll(None, 0)
        note(f"Waiting for changes after revision {start.revision}.")
        after = start.cursor
    has_begun = has_complained = False
    while True:
        news: list[Snapshot | Raw]
        try:
            if after is None:
                # Unlike a listing's revision, this cursor is refused if Redis loses the history that led to it.
                cursor = poll(None, 0).cursor
                news = [read_snapshot(client, space, prefix, cursor)]
            else:
                page = poll(after, _WAIT_SECONDS if has_begun else 0)
                cursor, news = page.cursor, list(page.changes)
        except Refused as refusal:
            if refusal.code != "history_gone":
                raise
            if after:  # otherwise it overtook a snapshot, of which nothing has been printed
                note("The history does not go on from here, so changes may have been missed. A new snapshot follows.")
            cursor, news = "", []
        except Outage as outage:
            if not has_begun:
                raise
            if not has_complained:
                note(f"{outage.message} Trying again.")
            has_complained = True
            time.sleep(PAUSE_SECONDS)
            continue
        yield from news
        if has_begun and not news:
            time.sleep(PAUSE_SECONDS)  # a sidecar that is shutting down answers at once
        after, has_begun, has_complained = cursor or None, True, False
