"""The run scripts, with the types of their results."""

from msgspec import Struct

from sidecar.core.redis.script_protocol import Script
from sidecar.work.runs.archived import Stub
from sidecar.work.runs.models import Approval, RunState, StoredTask


class Submitted(Struct):
    created: bool = False
    more: bool = False
    needs_period: bool = False


class StoredRun(Struct):
    record: RunState
    input: str = "null"
    names: str = ""
    artifacts: str | None = None
    fence: int = 0


class RunPage(Struct):
    records: list[RunState]
    stubs: list[Stub]
    cursor: int | None = None


class ApprovalPage(Struct):
    approvals: list[Approval]
    cursor: int | None = None


class TaskPage(Struct):
    tasks: list[StoredTask]
    covered: int


class InputPage(Struct):
    results: list[tuple[str, str]]
    artifacts: list[str]
    input: str = "null"
    errors: list[tuple[str, str]] | None = None
    next: int | None = None
    given: str | None = None


SUBMIT = Script("submit_run", Submitted, grows=True)
UPLOAD = Script("upload_graph", bool, grows=True)
DROP_UPLOAD = Script("drop_graph_upload", bool)
ADVANCE = Script("advance_run", bool)
CANCEL = Script("cancel_run", bool)
RETRY = Script("retry_run", bool)
RETRY_TASK = Script("retry_task", bool)
RESOLVE = Script("resolve_task", bool)
REQUEUE = Script("requeue_tasks", bool)

READ_RUN = Script[StoredRun | None]("read_run", StoredRun | None)
READ_TASKS = Script("read_tasks", TaskPage)
LIST_RUNS = Script("list_runs", RunPage)
LIST_APPROVALS = Script("list_approvals", ApprovalPage)
TASK_INPUTS = Script("task_inputs", InputPage)
