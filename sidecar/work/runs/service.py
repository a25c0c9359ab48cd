"""Submitting, steering and reading runs."""

import hashlib
import secrets
from collections.abc import Awaitable, Callable
from functools import cache, partial
from typing import NamedTuple

import msgspec
import orjson

from sidecar.api.call import Call
from sidecar.api.policy.rights import Need
from sidecar.core.errors import InvalidRequest, NotFound
from sidecar.core.formats.documents import NULL, check_size
from sidecar.core.formats.durations import milliseconds
from sidecar.core.formats.limits import BATCH_ITEMS, PAGE_BYTES
from sidecar.core.formats.models import encode
from sidecar.core.formats.names import digest, shown
from sidecar.core.kernel import Kernel
from sidecar.core.nats.label import dedup_window_of
from sidecar.core.redis.script_protocol import Script
from sidecar.core.tracing.tracer import Tracer
from sidecar.messaging.artifacts.service import ArtifactService
from sidecar.messaging.events.room import Room
from sidecar.messaging.queues.models import TENANTS_FEATURE
from sidecar.messaging.queues.settling import ERROR_CHARACTERS
from sidecar.work.runs import store
from sidecar.work.runs.archived import RunArchive
from sidecar.work.runs.forking import plan_fork
from sidecar.work.runs.graph import MOST_TASKS, Graph, lay_out, lines
from sidecar.work.runs.models import (
    CAPS,
    EXTENDED,
    REMOTE_TASKS,
    ForkRequest,
    Outcome,
    Resolution,
    RunRequest,
    RunRetry,
    RunState,
    TaskRetry,
    are_extended,
    check_labels,
    names_in,
    needs_of,
    needs_of_one,
)
from sidecar.work.runs.periods import LostRuns, Period
from sidecar.work.runs.placing import Placement
from sidecar.work.runs.reading import RunReader
from sidecar.work.runs.spans import parent_of_run
from sidecar.work.runs.uploading import Upload, send_ahead
from sidecar.work.runs.views import run_summary, task_view
from sidecar.work.usage.models import SPENDING

View = dict[str, object]

_FORMAT_1_FIELDS = ("to", "manual", "needs", "quorum", "data", "type", "priority", "subject")


class PreparedChild(NamedTuple):
    value: View  # the `prepared` of `children.lua`
    needs: list[Need]


class _New(NamedTuple):
    record: View
    input: str
    artifacts: str | None
    period: Period
    send_graph: Callable[[str], Awaitable[View]]  # given the run's incarnation


class RunService:
    def __init__(
        self,
        kernel: Kernel,
        artifacts: ArtifactService,
        lost_runs: LostRuns,
        archive: RunArchive,
        placement: Placement,
        tracer: Tracer | None,
        retention: float,
        stale: float,
        probe_time: float,
    ) -> None:
        self.reader = RunReader(kernel, archive)
        self.placement = placement
        self._lost_runs = lost_runs
        self._artifacts = artifacts
        self._tracer = tracer
        self._kernel = kernel
        self._scripts = kernel.scripts
        self._room = Room(kernel)
        self._terms = {
            "keep_ms": milliseconds(retention),
            "stale_ms": milliseconds(stale),
            "probe_ms": milliseconds(probe_time),
        }

    async def submit(
        self, run_id: str, request: RunRequest, traceparent: str | None, receipt: str | None, is_id_fresh: bool
    ) -> bool:
        """False if the run exists already."""
        new = await self._checked(run_id, request, traceparent)
        if request.labels or are_extended(request.tasks):
            await self._kernel.formats.require(EXTENDED)
        return await self._create(new, receipt, is_id_fresh)

    async def prepare_child(self, run_id: str, request: RunRequest, traceparent: str | None = None) -> PreparedChild:
        """Check a child run's body, and send a large graph ahead. `run_id` is used, whatever the request's `id`.

        The caller checks the rights, and has a minute to give the value to `children.lua`.
        """
        new = await self._checked(run_id, request, traceparent)
        await self._kernel.formats.require(EXTENDED)
        return PreparedChild(await self._arguments(new, new.period), list(dict.fromkeys(needs_of(request.tasks))))

    async def fork(
        self, source_id: str, run_id: str, request: ForkRequest, call: Call, receipt: str | None, is_id_fresh: bool
    ) -> bool:
        """False if the fork exists already."""
        check_size(len(request.input), "'input'")
        source = await self.reader.run(source_id, whole=True)
        fork, old = await plan_fork(self.reader, source, request.starts), source.record
        tenant = await call.caller.tenant_for(old.tenant)
        if request.input != NULL and call.caller.has_policy:
            # With an input of one's own, this is as good as submitting those tasks.
            specs = fork.specs_to_work()
            await call.caller.require(need for it in specs for need in needs_of_one(it.to, it.type, it.undo))
        max_cost = await self._nearest_cap(old)
        if max_cost is not None:
            await call.caller.require([CAPS.need])  # the fork may spend all of it again
        await self._room.require([])
        await self._kernel.formats.require(EXTENDED)
        own_cap = [] if request.max_cost is None else [request.max_cost.nanos]
        if own_cap:
            await self._kernel.formats.require(SPENDING)
        if tenant:
            await self._kernel.formats.require(TENANTS_FEATURE)
        record = self._record(run_id, call.traceparent, old.labels) | {
            "fingerprint": _hash(["fork", old.incarnation, sorted(set(request.starts)), request.input, *own_cap]),
            "max_cost": own_cap[0] if own_cap else max_cost,
            "deadline_ms": old.deadline_ms,
            "forked_from": source_id,
            "tenant": tenant and str(tenant),
        }
        run_input = source.input if request.input == NULL else bytes(request.input).decode()

        async def send(incarnation: str) -> View:
            return await fork.send(self.reader, Upload(self._scripts), incarnation)

        return await self._create(_New(record, run_input, source.artifacts, self._period(), send), receipt, is_id_fresh)

    async def _nearest_cap(self, run: RunState) -> int | None:
        """The `max_cost` of the run, or else of its nearest ancestor that has one."""
        while run.max_cost is None and run.parent and self._kernel.formats.is_in_use(SPENDING):
            if run.is_undo or not (above_id := run.parent.run or run.cap_above):
                break
            try:
                above = (await self.reader.run(above_id)).record
            except NotFound:
                break
            if above.created > run.created:  # a later run has taken the id
                break
            run = above
        return run.max_cost

    def check(self, request: RunRequest) -> None:
        """Raise what a submit would for the body itself."""
        _check_fields(request)
        lay_out(request.tasks, digest(""), self._kernel.log.largest_entry, is_whole=True)

    async def _checked(self, run_id: str, request: RunRequest, traceparent: str | None) -> _New:
        _check_fields(request)
        record = self._record(run_id, traceparent, request.labels) | {
            "fingerprint": _fingerprint(request),
            "deadline_ms": request.deadline and milliseconds(request.deadline),
            "tenant": request.tenant and str(request.tenant),
            "max_cost": None if request.max_cost is None else request.max_cost.nanos,
        }

        own_region = await self.placement.check(request.tasks)

        @cache
        def laid_out(incarnation: str) -> Graph:
            return lay_out(request.tasks, incarnation, self._kernel.log.largest_entry, True, own_region)

        period = self._period()
        laid_out(self._incarnation(record, period))  # before the gate, so that a bad graph is not told to try again
        await self._kernel.gate.require_open()
        await self._room.require([])
        if laid_out(self._incarnation(record, period)).regions:
            await self._kernel.formats.require(REMOTE_TASKS)
        if request.tenant:
            await self._kernel.formats.require(TENANTS_FEATURE)
        if request.max_cost is not None:
            await self._kernel.formats.require(SPENDING)
        listed = None if request.artifacts == NULL else await self._artifacts.handoff.check_list(request.artifacts)
        return _New(
            record,
            bytes(request.input).decode(),
            str(listed["uris"]) if listed else None,
            period,
            lambda incarnation: send_ahead(self._scripts, laid_out(incarnation)),
        )

    def _record(self, run_id: str, traceparent: str | None, labels: dict[str, str]) -> View:
        if self._tracer:
            traceparent = parent_of_run(self._tracer, traceparent)
        return {
            "id": run_id,
            "traceparent": traceparent or f"00-{secrets.token_hex(16)}-{secrets.token_hex(8)}-01",
            "labels": labels or None,
            **self._terms,
        }

    def _period(self) -> Period:
        return Period.at(self._kernel.now(), self._terms["keep_ms"])

    def _incarnation(self, record: View, period: Period) -> str:
        return digest(self._kernel.namespace.name, *map(str, (record["id"], record["fingerprint"], *period)))

    async def _arguments(self, new: _New, period: Period) -> View:
        """See `submission.lua`."""
        incarnation, size = self._incarnation(new.record, period), len(f"{new.input}{new.artifacts or ''}".encode())
        record = new.record | {"incarnation": incarnation, "input_bytes": size}
        args: View = {"record": record, "input": new.input, "artifacts": new.artifacts, "period": period}
        return args | await new.send_graph(incarnation)

    async def _create(self, new: _New, receipt: str | None, is_id_fresh: bool) -> bool:
        run_id = str(new.record["id"])
        log = self._kernel.log.latest_info or await self._kernel.log.info()
        unsure: View = {} if is_id_fresh else {"dedup_ms": milliseconds(dedup_window_of(log))}
        submitted = await self._scripts.call(store.SUBMIT, await self._arguments(new, new.period) | unsure, receipt)
        if submitted.needs_period:
            period = await self._lost_runs.period_of(run_id) or self._period()
            submitted = await self._scripts.call(store.SUBMIT, await self._arguments(new, period), receipt)
        if submitted.more:
            self._kernel.background.errand(self.advance(run_id))
        return submitted.created

    async def advance(self, run_id: str) -> None:
        """Work off the run's agenda. Also serves its timer."""
        await self._kernel.gate.require_open()
        while await self._scripts.call(store.ADVANCE, {"id": run_id}):
            pass

    async def drop_upload(self, upload: str) -> None:
        await self._scripts.call(store.DROP_UPLOAD, {"upload": upload})

    async def requeue(self, subscription: str) -> None:
        await self._kernel.gate.require_open()
        while await self._scripts.call(store.REQUEUE, {"name": subscription}):
            pass

    async def cancel(self, run_id: str, if_version: str | None, receipt: str | None) -> None:
        await self._change(store.CANCEL, run_id, {"if_version": if_version}, receipt)

    async def retry(
        self, run_id: str, request: RunRetry, if_version: str | None, if_failed: int | None, receipt: str | None
    ) -> None:
        args: View = {"if_version": if_version, "if_failed": if_failed, "forget": request.forget}
        if request.tasks is not None:
            args |= await self._only(run_id, list(dict.fromkeys(request.tasks)))
        await self._change(store.RETRY, run_id, args, receipt)

    async def _only(self, run_id: str, names: list[str]) -> View:
        """The arguments for a retry of these tasks, which are too many for its script to check."""
        if not 1 <= len(names) <= MOST_TASKS:
            raise InvalidRequest(f"'tasks': name 1 to {MOST_TASKS} tasks, or leave it out to retry all that failed.")
        known = set(names_in((await self.reader.run(run_id, whole=True)).names))
        if unknown := [name for name in names if name not in known]:
            raise InvalidRequest(f"'tasks': the run has no task {shown(unknown[0])}.")
        async for task in self.reader.tasks(run_id, names):
            if (state := task_view(task)["state"]) != "failed":
                # The script refuses, since a repeat with the same Idempotency-Key must get the first answer.
                return {"objection": f"The task {shown(task.name)} is {state}, and only a failed one can be retried."}
        await self._kernel.formats.require(EXTENDED)
        return {"only": [lines(names[at : at + BATCH_ITEMS]) for at in range(0, len(names), BATCH_ITEMS)]}

    async def retry_task(
        self, run_id: str, task: str, request: TaskRetry, if_version: str | None, receipt: str | None
    ) -> None:
        args: View = {"task": task, "forget": request.forget, "if_version": if_version}
        await self._change(store.RETRY_TASK, run_id, args, receipt)

    async def resolve(
        self, run_id: str, task: str, resolution: Resolution, if_version: str | None, receipt: str | None
    ) -> None:
        check_size(len(resolution.result), "'result'")
        args: View = {
            "task": task,
            "outcome": resolution.outcome,
            "by": resolution.by and str(resolution.by),
            "if_version": if_version,
        }
        if resolution.outcome is Outcome.FAILED:
            args["error"] = (resolution.error or "It was resolved as failed.")[:ERROR_CHARACTERS]
        elif resolution.error is not None:
            raise InvalidRequest('\'error\' goes with "outcome": "failed"; as it is, this would approve the task.')
        elif resolution.result != NULL:
            args["result"] = bytes(resolution.result).decode()
        await self._kernel.gate.require_open()
        await self._change(store.RESOLVE, run_id, args, receipt)

    async def _change(self, script: Script[bool], run_id: str, args: View, receipt: str | None) -> None:
        if await self._scripts.call(script, {"id": run_id, **args}, receipt):
            await self.advance(run_id)

    async def show(self, run_id: str, wait: float, with_tasks: bool = True, with_results: bool = True) -> View:
        """The run, once it has ended or `wait` has passed."""
        if wait:
            await self._kernel.waiters.until(f"run:{run_id}", partial(self.reader.if_ended, run_id), wait)
        stored = await self.reader.run(run_id, whole=with_tasks)
        if not with_tasks:
            return run_summary(stored.record)
        tasks = await self._tasks(run_id, names_in(stored.names), PAGE_BYTES if with_results else 0)
        return run_summary(stored.record) | {"input": orjson.Fragment(stored.input), "tasks": tasks}

    async def show_task(self, run_id: str, name: str) -> View:
        if view := (await self._tasks(run_id, [name], with_data=True)).get(name):
            return {"run": run_id, "name": name, **view}
        raise NotFound(f"The run has no task {shown(name)}.")

    async def _tasks(
        self, run_id: str, names: list[str], room: int = PAGE_BYTES, with_data: bool = False
    ) -> dict[str, View]:
        views = {}
        async for task in self.reader.tasks(run_id, names, room, with_data):
            view = views[task.name] = task_view(task)
            if task.artifacts:
                view["artifacts"] = await self._artifacts.links(orjson.loads(task.artifacts))
        return views

    async def approvals(self, after: int, limit: int) -> store.ApprovalPage:
        return await self._scripts.call(store.LIST_APPROVALS, {"after": after, "limit": limit})


def _check_fields(request: RunRequest) -> None:
    if not request.tasks:
        raise InvalidRequest("'tasks': a run needs at least one task.")
    check_size(len(request.input), "'input'")
    check_labels(request.labels)


def _fingerprint(request: RunRequest) -> str:
    """The same for bodies that differ only in white space, in the order of fields or in spelt-out defaults.

    Format 1 stored it too, so a later field counts only where it is used.
    """
    tasks = [
        (name, {field: getattr(task, field) for field in _FORMAT_1_FIELDS} | task.extensions())
        for name, task in sorted(request.tasks.items(), key=lambda item: item[0])
    ]
    later = [*sorted(request.labels.items()), *filter(None, [request.tenant])]
    later += [] if request.max_cost is None else [f"max_cost\n{request.max_cost.nanos}"]
    return _hash([request.input, request.artifacts, request.deadline, tasks, *later])


def _hash(value: object) -> str:
    return hashlib.sha256(msgspec.json.format(encode(value), indent=-1)).hexdigest()
