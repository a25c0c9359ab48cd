"""Submitting, steering and reading runs."""

import hashlib
import secrets
from functools import partial
from typing import Any

import msgspec
import orjson

from sidecar.core.errors import InvalidRequest, NotFound
from sidecar.core.formats.documents import NULL, check_size
from sidecar.core.formats.durations import milliseconds
from sidecar.core.formats.limits import BATCH_ITEMS, PAGE_BYTES
from sidecar.core.formats.models import encode
from sidecar.core.formats.names import digest, shown
from sidecar.core.kernel import Kernel
from sidecar.core.nats.streams import dedup_window_of
from sidecar.core.redis.script_protocol import Script
from sidecar.core.tracing.tracer import Tracer
from sidecar.messaging.artifacts.service import ArtifactService
from sidecar.messaging.events.room import Room
from sidecar.messaging.queues.settling import ERROR_CHARACTERS
from sidecar.work.runs import store
from sidecar.work.runs.graph import lay_out
from sidecar.work.runs.models import Outcome, Phase, Resolution, RunRequest, RunState
from sidecar.work.runs.periods import LostRuns, Period
from sidecar.work.runs.spans import parent_of_run
from sidecar.work.runs.uploading import send_ahead
from sidecar.work.runs.views import run_summary, task_view

View = dict[str, object]


class RunService:
    def __init__(
        self,
        kernel: Kernel,
        artifacts: ArtifactService,
        lost_runs: LostRuns,
        tracer: Tracer | None,
        retention: float,
        stale: float,
        probe_time: float,
    ) -> None:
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
        check_size(len(request.input), "'input'")
        if self._tracer:
            traceparent = parent_of_run(self._tracer, traceparent)
        fingerprint, keep_ms = _fingerprint(request), self._terms["keep_ms"]
        record = {
            "id": run_id,
            "fingerprint": fingerprint,
            "traceparent": traceparent or f"00-{secrets.token_hex(16)}-{secrets.token_hex(8)}-01",
            "deadline_ms": request.deadline and milliseconds(request.deadline),
            "input_bytes": len(request.input) + len(request.artifacts),
            **self._terms,
        }

        def laid_out(period: Period) -> View:
            incarnation = digest(self._kernel.namespace.name, run_id, fingerprint, *map(str, period))
            graph = lay_out(request.tasks, incarnation, self._kernel.log.largest_entry, is_whole=True)
            return {"record": record | {"incarnation": incarnation}, "graph": graph, "period": period}

        args = laid_out(Period.at(self._kernel.now(), keep_ms)) | {"input": bytes(request.input).decode()}
        await self._kernel.gate.require_open()
        await self._room.require([])
        if request.artifacts != NULL:
            args["artifacts"] = await self._artifacts.handoff.check_list(request.artifacts)
        log = self._kernel.log.latest_info or await self._kernel.log.info()
        unsure = {} if is_id_fresh else {"dedup_ms": milliseconds(dedup_window_of(log))}
        submitted = await self._send(args | unsure, receipt)
        if submitted.needs_period:
            period = await self._lost_runs.period_of(run_id) or Period.at(self._kernel.now(), keep_ms)
            if period != args["period"]:
                args |= laid_out(period)
            submitted = await self._send(args, receipt)
        if submitted.more:
            self._kernel.background.errand(self.advance(run_id))
        return submitted.created

    async def _send(self, args: dict[str, Any], receipt: str | None) -> store.Submitted:
        return await self._scripts.call(store.SUBMIT, args | await send_ahead(self._scripts, args["graph"]), receipt)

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

    async def retry(self, run_id: str, if_version: str | None, if_failed: int | None, receipt: str | None) -> None:
        await self._change(store.RETRY, run_id, {"if_version": if_version, "if_failed": if_failed}, receipt)

    async def retry_task(self, run_id: str, task: str, if_version: str | None, receipt: str | None) -> None:
        await self._change(store.RETRY_TASK, run_id, {"task": task, "if_version": if_version}, receipt)

    async def resolve(
        self, run_id: str, task: str, resolution: Resolution, if_version: str | None, receipt: str | None
    ) -> None:
        check_size(len(resolution.result), "'result'")
        args: View = {"task": task, "outcome": resolution.outcome, "if_version": if_version}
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
            await self._kernel.waiters.until(f"run:{run_id}", partial(self._read, run_id, if_ended=True), wait)
        stored = await self._read(run_id, whole=with_tasks)
        assert stored
        if not with_tasks:
            return run_summary(stored.record)
        tasks = await self._tasks(run_id, stored.names.split("\n")[:-1], PAGE_BYTES if with_results else 0)
        return run_summary(stored.record) | {"input": orjson.Fragment(stored.input), "tasks": tasks}

    async def show_task(self, run_id: str, name: str) -> View:
        if view := (await self._tasks(run_id, [name], with_data=True)).get(name):
            return {"run": run_id, "name": name, **view}
        raise NotFound(f"The run has no task {shown(name)}.")

    async def _read(self, run_id: str, **options: bool) -> store.StoredRun | None:
        await self._kernel.gate.require_open()
        return await self._scripts.call(store.READ_RUN, {"id": run_id, **options})

    async def _tasks(
        self, run_id: str, names: list[str], room: int = PAGE_BYTES, with_data: bool = False
    ) -> dict[str, View]:
        views, start = {}, 0
        while start < len(names):
            args = {"id": run_id, "names": names[start : start + BATCH_ITEMS], "room": room, "with_data": with_data}
            page = await self._scripts.call(store.READ_TASKS, args)
            start += page.covered
            for task in page.tasks:
                view = views[task.name] = task_view(task)
                room -= len(f"{task.result or ''}{task.artifacts or ''}".encode())
                if task.artifacts:
                    view["artifacts"] = await self._artifacts.links(orjson.loads(task.artifacts))
        return views

    async def page(
        self, state: Phase | None, stalled: bool | None, contains: str | None, before: int, limit: int
    ) -> tuple[list[RunState], int | None]:
        runs: list[RunState] = []
        cursor: int | None = before
        while cursor is not None and len(runs) < limit:
            args = {
                "state": state,
                "stalled": stalled,
                "contains": contains,
                "before": cursor,
                "limit": limit - len(runs),
            }
            page = await self._scripts.call(store.LIST_RUNS, args)
            runs, cursor = runs + page.records, page.cursor
        return runs, cursor

    async def approvals(self, after: int, limit: int) -> store.ApprovalPage:
        return await self._scripts.call(store.LIST_APPROVALS, {"after": after, "limit": limit})


def _fingerprint(request: RunRequest) -> str:
    """The same for bodies that differ only in white space, in the order of fields or in spelt-out defaults."""
    body = encode(
        [request.input, request.artifacts, request.deadline, sorted(request.tasks.items(), key=lambda item: item[0])]
    )
    return hashlib.sha256(msgspec.json.format(body, indent=-1)).hexdigest()
