"""The scripts in `lua/`, and their results."""

from msgspec import Struct

from sidecar.core.redis.script_protocol import Script


class Survey(Struct):
    finished_through: int
    watermark: int


class Letter(Struct):
    id: str
    sequence: int
    body: str | None = None


ANSWER = Script[str | None]("answer_upload", str | None)
CLAIMED_ID = Script[str | None]("claimed_by_fence", str | None)
BEGIN_SWEEP = Script[Survey | None]("begin_artifact_sweep", Survey | None)
IS_UNFINISHED = Script("is_entry_unfinished", bool)
LETTERS = Script("letters_after", list[Letter])
IS_IN_RUN = Script("is_artifact_in_run", bool)
