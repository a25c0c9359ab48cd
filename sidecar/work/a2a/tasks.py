"""A caller's tasks. Each is a run of one task, whose labels say whose it is. No other record is kept."""

from collections.abc import AsyncIterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import msgspec
from msgspec import Raw

from sidecar.api.policy.enforcer import Enforcer
from sidecar.core.errors import InvalidRequest, NotFound
from sidecar.core.formats.documents import as_object, check_size
from sidecar.core.formats.fields import Name
from sidecar.core.formats.limits import PAGE_BYTES, PAGE_ITEMS, VALUE_BYTES
from sidecar.core.formats.names import digest, shown
from sidecar.core.formats.times import format_time
from sidecar.core.kernel import Kernel
from sidecar.core.tasks.background import outlast_outages
from sidecar.messaging.queues.backlog_limit import BacklogLimit
from sidecar.messaging.queues.models import A2A_FEATURE, BacklogFull
from sidecar.work.a2a.clients import Caller
from sidecar.work.a2a.protocol import UNDER_WAY, Code, Json, Listing, RpcError, Sending, State, part_for
from sidecar.work.runs.models import (
    TASKS,
    Phase,
    Resolution,
    RunConflict,
    RunFilter,
    RunRequest,
    RunState,
    StoredTask,
    TaskRequest,
    TaskState,
)
from sidecar.work.runs.service import RunService
from sidecar.work.steps.models import FOR_THE_CALLER

# Labels, which a run's descendants inherit. `run_began.lua` has those that its id derives from.
_CLIENT, _AGENT, _MESSAGE, _CONTEXT = "a2a.client", "a2a.agent", "a2a.message", "a2a.context"
_TASK = "answer"
_ENDS = {"done": State.COMPLETED, "failed": State.FAILED, "cancelled": State.CANCELED}
# A worker's error may have a stack trace or its stderr, which are not for outsiders.
_FAILURE = "The agent could not complete this task. Its operator can see why, by the task's id."
# How many runs a list goes through beyond its page, to count them.
_COUNTED_RUNS = 200


class Task(NamedTuple):
    run: RunState
    state: State
    since: int
    question: RunState | None = None  # the run of the approval that waits for the caller

    @property
    def ids(self) -> Json:
        return {"taskId": self.run.id, "contextId": self.run.labels[_CONTEXT]}

    @property
    def has_ended(self) -> bool:
        return self.run.state != "running"


class Page(NamedTuple):
    tasks: list[Task]
    offset: int  # how many came before
    total: int

    def token_after(self, count: int) -> str:
        passed = self.offset + count
        return f"{self.tasks[count - 1].run.created}.{passed}" if passed < self.total else ""


def _terms(run: RunState) -> list[str]:
    return [f"{name}:{run.labels[name]}" for name in (_MESSAGE, _CLIENT, _AGENT)]


def _task_id(client: str, agent: str, message_id: str) -> str:
    return f"a2a-{digest(client, agent, message_id)}"


def _is_of(caller: Caller, run: RunState) -> bool:
    """False also for a task's children and forks, which have its labels."""
    is_labelled = (run.labels.get(_CLIENT), run.labels.get(_AGENT)) == (caller.client, caller.agent)
    own_id = _task_id(caller.client, caller.agent, run.labels.get(_MESSAGE, ""))
    return is_labelled and _CONTEXT in run.labels and run.id == own_id


class Tasks:
    def __init__(self, kernel: Kernel, enforcer: Enforcer, runs: RunService, limit: BacklogLimit, tick: float) -> None:
        self._kernel = kernel
        self._enforcer = enforcer
        self._runs = runs
        self._reader = runs.reader
        self._limit = limit
        self._tick = tick
        kernel.signals.on("a2a_question", lambda labels: kernel.waiters.wake_all(f"run:{_task_id(*labels)}"))

    async def get(self, caller: Caller, task_id: str) -> Task:
        with suppress(NotFound):
            if _is_of(caller, run := (await self._reader.run(task_id)).record):
                return await self._as_it_stands(run)
        raise RpcError(Code.TASK_NOT_FOUND, f"You have no task {shown(task_id)} at this agent.")

    async def _as_it_stands(self, run: RunState) -> Task:
        if run.state != "running":
            return Task(run, _ENDS[run.state], run.ended_at or run.created_at)
        if questions := await self._questions(run, Phase.RUNNING):
            return Task(run, State.INPUT_REQUIRED, questions[0].created_at, questions[0])
        started_at = _now(await self._only_task(run)).started_at
        return Task(run, State.WORKING if started_at else State.SUBMITTED, started_at or run.created_at)

    async def _questions(self, run: RunState, state: Phase | None = None) -> list[RunState]:
        """The latest, oldest first."""
        wanted = RunFilter(state, labels=[f"{FOR_THE_CALLER}:true", *_terms(run)], since=run.created_at)
        found, _ = await self._reader.page(wanted, 0, PAGE_ITEMS)
        return [it for it in reversed(found) if await self._is_beneath(run, it)]

    async def _is_beneath(self, run: RunState, below: RunState) -> bool:
        """The questions of a fork have the same labels, and are not the caller's."""
        with suppress(NotFound):
            while below.parent and below.parent.run and below.created > run.created:
                if below.parent.run == run.id:
                    return True
                if (above := (await self._reader.run(below.parent.run)).record).created >= below.created:
                    break  # a later run has taken the id
                below = above
        return False

    async def _only_task(self, run: RunState, whole: bool = False) -> StoredTask:
        tasks = self._reader.tasks(run.id, [_name_in(run)], PAGE_BYTES if whole else 0, with_data=whole)
        if found := [task async for task in tasks]:
            return found[0]
        raise NotFound

    async def until_settled(self, caller: Caller, task_id: str) -> Task:
        """Once it has ended or has a question, through outages. While the sidecar drains, as it stands."""

        async def if_settled() -> Task | None:
            await self._reader.if_ended(task_id)  # which passes the wake-up on to other sidecars
            task = await self.get(caller, task_id)
            return task if task.state not in UNDER_WAY or self._kernel.draining else None

        wait = partial(self._kernel.waiters.until, f"run:{task_id}", if_settled, self._tick)
        while not (task := await outlast_outages(wait)):
            pass
        return task

    async def send(self, caller: Caller, sending: Sending, traceparent: str | None) -> tuple[Task, bool]:
        """The message's task, and whether that is new."""
        check_size(len(sending.data), "The message, in which text counts twice,")
        await self._enforcer.require([TASKS(caller.agent)])
        message = sending.message
        if message.task_id:
            await self._answer(caller, await self.get(caller, str(message.task_id)), sending)
            return await self.get(caller, str(message.task_id)), False

        task_id = _task_id(caller.client, caller.agent, message.message_id)
        context = str(message.context_id or digest(task_id))
        subject = Name(f"{digest(caller.client, caller.agent)[:16]}:{context}")
        request = RunRequest(
            tasks={_TASK: TaskRequest(to=Name(caller.agent), data=Raw(sending.data), subject=subject)},
            labels={_CLIENT: caller.client, _AGENT: caller.agent, _MESSAGE: str(message.message_id), _CONTEXT: context},
            tenant=await self._enforcer.tenant_for(caller.tenant),
        )
        if await self._limit.is_full(caller.agent, request.tenant and str(request.tenant)):
            with suppress(RpcError):  # a repeat adds nothing
                return await self.get(caller, task_id), False
            raise BacklogFull("The agent has as many tasks waiting as it takes. Send the message again later.")
        await self._kernel.formats.require(A2A_FEATURE)
        is_new = False
        with suppress(RunConflict):  # the id decides, since a client need not write a repeat in the same bytes
            is_new = await self._runs.submit(task_id, request, traceparent, None, is_id_fresh=False)
        return await self.get(caller, task_id), is_new

    async def _answer(self, caller: Caller, task: Task, sending: Sending) -> None:
        message = sending.message
        if message.context_id not in (None, task.run.labels[_CONTEXT]):
            raise InvalidRequest("'contextId' is not that of the task.")
        by = f"{caller.client}:{message.message_id}"

        async def is_repeat() -> bool:
            answers = [_now(await self._only_task(it)) for it in await self._questions(task.run, Phase.DONE)]
            return message.message_id == task.run.labels[_MESSAGE] or any(it.resolved_by == by for it in answers)

        if await is_repeat():
            return
        if question := task.question:
            with suppress(RunConflict):
                resolution = Resolution(result=Raw(sending.data), by=Name(by))
                await self._runs.resolve(question.id, _name_in(question), resolution, None, None)
                return
            if await is_repeat():
                return
        reason = "has ended" if task.has_ended else "is not waiting for an answer"
        raise RpcError(Code.UNSUPPORTED_OPERATION, f"The task {reason}. Leave out 'taskId' to begin another.")

    async def cancel(self, caller: Caller, task_id: str) -> Task:
        if not (task := await self.get(caller, task_id)).has_ended:
            await self._enforcer.require([TASKS(caller.agent)])
            await self._runs.cancel(task_id, None, None)
            task = await self.get(caller, task_id)
        if task.has_ended and task.state is not State.CANCELED:
            raise RpcError(Code.TASK_NOT_CANCELABLE, "The task has ended already.")
        return task

    async def page(self, caller: Caller, listing: Listing) -> Page:
        """Newest first. Far from the end, its `total` is too low."""
        before, offset = map(int, (listing.page_token or "0.0").split("."))
        tasks: list[Task] = []
        more = looked_at = 0
        async for run in self._matching(caller, listing, before):
            task = await self._as_it_stands(run) if _is_of(caller, run) else None
            is_recent = task and task.since >= (listing.status_timestamp_after or 0) * 1000
            if task and is_recent and listing.status in (State.UNSPECIFIED, task.state):
                if len(tasks) < listing.page_size:
                    tasks.append(task)
                else:
                    more += 1
            looked_at += bool(more)
            if looked_at == _COUNTED_RUNS:
                break
        return Page(tasks, offset, offset + len(tasks) + more)

    async def _matching(self, caller: Caller, listing: Listing, before: int | None) -> AsyncIterator[RunState]:
        if listing.status in (State.REJECTED, State.AUTH_REQUIRED):
            return
        if not await self._kernel.formats.has_been_used(A2A_FEATURE):
            return
        labels = {_CLIENT: caller.client, _AGENT: caller.agent, _CONTEXT: listing.context_id}
        phase = next((Phase(name) for name, state in _ENDS.items() if state is listing.status), Phase.RUNNING)
        wanted = RunFilter(
            None if listing.status is State.UNSPECIFIED else phase,
            labels=[f"{name}:{value}" for name, value in labels.items() if value],
        )
        while before is not None:
            runs, before = await self._reader.page(wanted, before, PAGE_ITEMS)
            for run in runs:
                yield run

    async def status(self, task: Task) -> Json:
        status: Json = {"state": task.state, "timestamp": format_time(task.since)}
        if task.question:
            status["message"] = _asking(task, task.question, await self._only_task(task.question, whole=True))
        elif task.state is State.FAILED:
            status["message"] = _message(task, "ROLE_AGENT", digest(task.run.id, "failed"), [{"text": _FAILURE}])
        return status

    async def result(self, task: Task) -> Json | None:
        """The final artifact."""
        result = task.state is State.COMPLETED and (await self._only_task(task.run, whole=True)).result
        if not result or result == "null":
            return None
        return {"artifactId": "result", "name": "result", "parts": [part_for(result)]}

    async def view(self, task: Task, history_length: int | None, artifacts: list[Json]) -> Json:
        view: Json = {"id": task.run.id, "contextId": task.run.labels[_CONTEXT], "status": await self.status(task)}
        if artifacts:
            view["artifacts"] = artifacts
        if history_length != 0:
            view["history"] = await self._history(task, history_length or 2 * PAGE_ITEMS + 1)
        return view

    async def _history(self, task: Task, length: int) -> list[Json]:
        """The first message, and each question with the caller's answer. It is read from the end, up to a size."""
        run, size = task.run, 0
        latest: list[Json] = []
        for question in reversed(await self._questions(run)):
            if len(latest) >= length or size > PAGE_BYTES - 2 * VALUE_BYTES:
                return latest[:length][::-1]
            stored = await self._only_task(question, whole=True)
            by, prefix = _now(stored).resolved_by or "", f"{run.labels[_CLIENT]}:"
            if by.startswith(prefix) and (parts := _parts_in(stored.result)):
                latest.append(_message(task, "ROLE_USER", by.removeprefix(prefix), parts))
            if question.state != "running":
                latest.append(_asking(task, question, stored))
            size += len(stored.data or "") + len(stored.result or "")
        first = _parts_in((await self._only_task(run, whole=True)).data)
        return [*latest, _message(task, "ROLE_USER", run.labels[_MESSAGE], first)][:length][::-1]


def _name_in(run: RunState) -> str:
    """Of its one task. An approval's has the step's name."""
    return run.parent.step if run.parent and run.parent.step else _TASK


def _now(task: StoredTask) -> TaskState:
    return msgspec.json.decode(task.now, type=TaskState)


def _parts_in(data: str | None) -> Raw | None:
    return as_object(Raw(data)).get("parts") if data and data.startswith("{") else None


def _message(task: Task, role: str, message_id: str, parts: object) -> Json:
    return {"messageId": message_id, "role": role, "parts": parts, **task.ids}


def _asking(task: Task, question: RunState, stored: StoredTask) -> Json:
    return _message(task, "ROLE_AGENT", digest(question.id), [part_for(stored.data or '""')])
