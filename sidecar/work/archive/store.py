"""The archive's scripts, with the types of their results. What is `Raw` means something only to Lua."""

from msgspec import Raw, Struct

from sidecar.core.redis.script_protocol import Page, Script
from sidecar.work.runs.archived import Stub


class Read(Struct):
    page: Raw
    todo: list[Raw]


class Taken(Read):
    id: str
    created: int
    version: str
    token: int
    record: Raw


class Dropped(Struct):
    sequences: list[tuple[int, int]]  # each with the token that was dropped, or 0
    done: Raw


TAKE = Script[list[Taken] | None]("take_ended_runs", list[Taken] | None)
READ = Script[Read | None]("read_ended_run", Read | None)
ARCHIVE = Script("archive_run", bool)
RESTORE = Script[int | None]("restore_run", int | None)
EXPIRED = Script("expired_runs", list[Stub])
DROPPED = Script[Dropped | None]("dropped_copies", Dropped | None)
UNUSED = Script("unused_copies", list[int])
DOUBTFUL = Script("doubtful_copies", Page[tuple[int, int]])
