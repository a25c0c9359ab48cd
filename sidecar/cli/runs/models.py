"""What the commands read of the API's runs."""

from typing import NamedTuple, Self

import msgspec
from msgspec import Raw, Struct

from sidecar.cli.client import segment
from sidecar.cli.cost import Usage
from sidecar.cli.output import Failure

# A call that changes a large run answers only when all its tasks have followed.
CALL_SECONDS = 120.0


class Stall(Struct):
    task: str
    reason: str
    detail: str
    subscription: str | None = None
    region: str | None = None
    agent: str | None = None


class Awaited(Struct):
    """The step that a task is suspended on."""

    step: str
    kind: str
    until: str | None = None
    event: dict[str, str | None] | None = None
    run: str | None = None
    job: dict[str, str] | None = None


class Parent(Struct):
    run: str | None = None
    task: str | None = None
    step: str | None = None


class Task(Struct):
    state: str
    needs: list[str] = []
    to: str | None = None
    region: str | None = None
    attempt: int = 0
    agent: str | None = None
    error: str | None = None
    quorum: int | None = None
    job: dict[str, str] | None = None
    dead_letter: str | None = None
    no_subscriber: bool = False
    ready_at: str | None = None
    started_at: str | None = None
    ended_at: str | None = None
    delayed_until: str | None = None
    waiting_for: Awaited | None = None
    last_error: str | None = None
    resolved_by: str | None = None
    usage: Usage = Usage()


class Run(Struct):
    id: str
    state: str
    agent: str
    counts: dict[str, int]
    created_at: str
    active_at: str
    ended_at: str | None = None
    deadline_at: str | None = None
    error: str | None = None
    stalled: Stall | None = None
    tasks: dict[str, Task] = {}  # a list of runs leaves them out
    labels: dict[str, str] = {}
    parent: Parent | None = None
    undo: str | None = None
    forked_from: str | None = None
    tenant: str | None = None
    usage: Usage = Usage()
    max_cost: float | None = None
    capped: bool = False
    regions_pending: list[str] = []  # only in the answer to a change of its cap

    @property
    def has_ended(self) -> bool:
        return self.state != "running"

    @property
    def is_held_by_cap(self) -> bool:
        return self.capped and not self.has_ended


class Snapshot(NamedTuple):
    document: Raw  # as the API sent it
    run: Run

    @classmethod
    def of(cls, document: Raw) -> Self:
        try:
            return cls(document, msgspec.json.decode(document, type=Run))
        except msgspec.DecodeError:
            raise Failure("The answer is not a run. Is that address a sidecar's?") from None


def run_path(run_id: str) -> str:
    return f"/v1/runs/{segment(run_id)}"
