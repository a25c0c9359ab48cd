"""The scripts in `lua/`, and their results."""

from msgspec import Struct

from sidecar.core.redis.script_protocol import Page, Script


class Survey(Struct):
    finished_through: int
    watermark: int


class Letter(Struct):
    id: str
    sequence: int
    body: str | None = None


ANSWER = Script[str | None]("answer_upload", str | None)
CLAIMED_ID = Script[str | None]("claimed_by_fence", str | None)
BEGIN_SWEEP = Script[int | None]("begin_artifact_sweep", int | None)
FINISHED = Script("finished_sequences", Page[int])
IS_UNFINISHED = Script("is_entry_unfinished", Page[str])
LETTERS = Script("letters_after", list[Letter])
IS_IN_RUN = Script("is_artifact_in_run", bool)
