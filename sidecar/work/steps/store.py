"""The scripts of steps, and where their results are kept."""

from sidecar.core.log.blobs import Blobs, Owner
from sidecar.core.redis.script_protocol import Page, Script
from sidecar.work.steps.models import SMALL_RESULT_BYTES, Look, Outcome, Step, StepPage, Suspended, Taken, Tended

# None of them `grows`: like an ack, a step is how work that has begun gets to its end.
TAKE = Script("take_step", Taken)
HOLD = Script("hold_for_step", bool)
READ_ONE = Script[Step | None]("read_step", Step | None)
READ = Script("read_steps", StepPage)
LIST_SUSPENDED = Script("list_suspended", Page[Suspended])
TEND = Script("tend_steps", Tended)
TAKE_LOOKS = Script("take_looks", list[Look])
END_LOOK = Script[Look | None]("end_look", Look | None)


async def outcome_with(blobs: Blobs, result: bytes, owner: Owner, error: str | None = None) -> Outcome:
    """A step's end with this JSON, which is stored first if it is large."""
    state = "failed" if error else "done"
    if result == b"null":
        return Outcome(state, error)
    if len(result) <= SMALL_RESULT_BYTES:
        return Outcome(state, error, result.decode(), size=len(result))
    return Outcome(state, error, blob=await blobs.put(result, owner), size=len(result))


async def result_of(blobs: Blobs, step: Step) -> bytes:
    if step.blob and not step.is_omitted:
        return await blobs.get(step.blob)
    return step.result.encode() if step.result else b"null"
