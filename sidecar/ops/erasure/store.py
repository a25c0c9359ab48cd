"""The erasure's scripts. Those with a `Step` are called until they give no cursor."""

from typing import Any

from msgspec import Struct

from sidecar.core.redis.script_protocol import Page, Script
from sidecar.ops.erasure.models import Erasure


class Step(Struct):
    cursor: Any = None
    works: list[str] = []  # that a scan has come across


BEGIN = Script("begin_erasure", Erasure)
READ = Script[Erasure | None]("read_erasure", Erasure | None)
ADVANCE = Script("advance_erasure", Erasure)
COVERS = Script("erasure_covers", list[bool])
NOTED = Script("erasure_notes", Page[str])
HAS_LEFTOVERS = Script("has_leftovers", bool)
GATHER_RUNS = Script("gather_runs", Step)
RUN = Script("erase_run", bool)
JOBS = Script("erase_jobs", Step)
POINTERS = Script("erase_pointers", Step)
SEQUENCES = Script("erase_sequences", Step)
LETTERS = Script("erase_letters", Step)
TELL = Script("tell_regions", Step)
TELL_AGAIN = Script("tell_region_again", bool)
KEYS = Script("erase_keys", Step)
