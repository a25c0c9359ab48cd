"""Waiting for a run to change or to end, through restarts and outages."""

import time
from collections.abc import Iterator
from typing import TypeVar

from msgspec import Raw, Struct

from sidecar.cli.client import Client, Refused
from sidecar.cli.runs.models import CALL_SECONDS, Run, Snapshot, run_path
from sidecar.cli.waiting import PAUSE_SECONDS, get_through_outages

_WAIT_SECONDS = 60
# A claim and a nack put nothing in the log, so a run with work out is also read after this much silence.
_CLAIM_CHECK_SECONDS = 2
_LEAST_PAUSE_SECONDS = 0.1
# A reading is followed by a pause this many times as long, so that watching a large run does not slow it.
_PAUSE_FACTOR = 4

T = TypeVar("T")


class _Page(Struct):
    cursor: str


def until_ended(client: Client, snapshot: Snapshot) -> Snapshot:
    while not snapshot.run.has_ended:
        snapshot = Snapshot.of(_get(client, run_path(snapshot.run.id), Raw, wait=_WAIT_SECONDS))
        if not snapshot.run.has_ended:
            time.sleep(PAUSE_SECONDS)  # a sidecar that is shutting down answers at once
    return snapshot


def changes(client: Client, snapshot: Snapshot) -> Iterator[Snapshot]:
    """The run as it is, and again whenever it may have changed, up to its end."""
    yield snapshot
    try:
        yield from _woken_by_the_log(client, snapshot.run)
    except Refused as refusal:
        if refusal.code != "forbidden":
            raise
        # A policy may let an agent read its run, and not the log.
        yield from _read_in_turns(client, snapshot.run)


def _read_in_turns(client: Client, run: Run) -> Iterator[Snapshot]:
    while not run.has_ended:
        snapshot = Snapshot.of(_get(client, run_path(run.id), Raw, wait=_CLAIM_CHECK_SECONDS))
        yield snapshot
        run = snapshot.run
        if not run.has_ended:
            time.sleep(PAUSE_SECONDS)


def _woken_by_the_log(client: Client, run: Run) -> Iterator[Snapshot]:
    events = {"run": run.id, "types": ">,sidecar.>", "limit": 1}
    while not run.has_ended:
        # The cursor comes first, so that whatever the reading misses is still ahead of it.
        cursor = _get(client, "/v1/events", _Page, after="now", **events).cursor
        began = time.monotonic()
        snapshot = Snapshot.of(_get(client, run_path(run.id), Raw))
        yield snapshot
        run = snapshot.run
        if not run.has_ended:
            pause = min(_PAUSE_FACTOR * (time.monotonic() - began), _WAIT_SECONDS / 10)
            _get(client, "/v1/events", _Page, after=cursor, wait=_patience(run), **events)
            time.sleep(max(_LEAST_PAUSE_SECONDS, pause))


def _patience(run: Run) -> int:
    has_work_out = any(task.to and task.state in ("ready", "running") for task in run.tasks.values())
    return _CLAIM_CHECK_SECONDS if has_work_out else _WAIT_SECONDS


def _get(client: Client, path: str, into: type[T], **query: object) -> T:
    return get_through_outages(client, path, into, query, _WAIT_SECONDS + CALL_SECONDS)
