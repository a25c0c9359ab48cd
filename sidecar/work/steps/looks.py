"""Fetches what steps wait for, from the log, a run or a job, once there is news of it; see `waits.lua`."""

import asyncio
from collections import defaultdict
from typing import NamedTuple

import orjson

from sidecar.core.errors import NotFound
from sidecar.core.formats.names import shown
from sidecar.core.kernel import Kernel
from sidecar.core.log.blobs import Owner
from sidecar.core.log.entries import event_json
from sidecar.work.runs.reading import ALL_RESULTS, RunReader
from sidecar.work.steps import store
from sidecar.work.steps.models import RESULT_BYTES, Look, Outcome, Step
from sidecar.work.steps.searching import Searcher

_WORKS_AT_ONCE = 32


class _Finding(NamedTuple):
    result: bytes | None = None  # None if nothing has come
    error: str | None = None
    through: int = 0  # how far the log was read
    event: Owner | None = None


# What steps that wait for the same thing share of a page of looks.
_Shared = dict[tuple[object, ...], "asyncio.Future[_Finding]"]


class Looker:
    def __init__(self, kernel: Kernel, runs: RunReader) -> None:
        self._kernel = kernel
        self._runs = runs
        self._searcher = Searcher(kernel.log)

    async def on_timer(self, _: str) -> None:
        await self._kernel.gate.require_open()
        while looks := await self._kernel.scripts.call(store.TAKE_LOOKS):
            by_work: dict[str, list[Look]] = defaultdict(list)
            for look in sorted(looks, key=lambda it: it.step.serial):
                by_work[look.member.removesuffix(look.step.name)].append(look)
            shared: _Shared = {}
            turns = asyncio.Semaphore(_WORKS_AT_ONCE)
            await asyncio.gather(*(self._follow_in_order(it, shared, turns) for it in by_work.values()))

    async def _follow_in_order(self, looks: list[Look], shared: _Shared, turns: asyncio.Semaphore) -> None:
        """Of one work's steps, the earlier gets the earlier event."""
        async with turns:
            for look in looks:
                key = _object_of(look)
                if key not in shared:
                    shared[key] = asyncio.ensure_future(self._find(look))
                report = await self._report(look, await shared[key])
                while further := await self._kernel.scripts.call(store.END_LOOK, report):
                    report = await self.make(further)

    async def make(self, look: Look) -> dict[str, object]:
        """What the look has found, as the arguments of `end_look`."""
        return await self._report(look, await self._find(look))

    async def _report(self, look: Look, finding: _Finding) -> dict[str, object]:
        outcome: Outcome | None = None
        source = finding.event or Owner(look.step.child or look.step.run)
        if finding.result is not None:
            outcome = await store.outcome_with(self._kernel.blobs, finding.result, source, finding.error)
        args = {"member": look.member, "serial": look.step.serial, "is_looking": look.step.is_looking}
        return {**args, "through": finding.through, "outcome": outcome, "source": source}

    async def _find(self, look: Look) -> _Finding:
        step = look.step
        if step.type:
            return await self._find_event(step, step.type)
        if look.job:
            problem = f"The job {step.job} of {step.provider} ended as {look.job.outcome}."
            return _Finding(look.job.data.encode(), None if look.job.outcome == "succeeded" else problem)
        if step.job:
            return _Finding()
        run_id = step.child or step.run or ""
        try:
            return await self._find_run(step, run_id)
        except NotFound:
            return _Finding(b"null", f"The run {shown(run_id)} is gone.")

    async def _find_event(self, step: Step, pattern: str) -> _Finding:
        await self._kernel.gate.require_open()
        log, after = self._kernel.log, step.after
        if step.not_before:
            after = max(after, await log.stream.last_before(step.not_before / 1000, (await log.info()).state))
        found = await self._searcher.first(step, pattern, after, step.through or step.after)
        if isinstance(found, int):
            return _Finding(through=found)
        return _Finding(event_json(found.body, found.sequence), through=found.sequence, event=Owner.of(found))

    async def _find_run(self, step: Step, run_id: str) -> _Finding:
        stored = await self._runs.run(run_id, whole=True)
        run = stored.record
        if run.created != step.created:
            raise NotFound
        if run.state == "running":
            return _Finding()
        error = None if run.state == "done" else run.error or f"The run {shown(run_id)} ended as {run.state}."
        if step.kind != "run":
            (task,) = [it async for it in self._runs.tasks(run_id, [step.name], ALL_RESULTS)]
            return _Finding((task.result or "null").encode(), error and (orjson.loads(task.now).get("error") or error))

        tasks = [it async for it in self._runs.tasks(run_id, stored.names.split("\n")[:-1])]
        needed = {need for task in tasks for need in task.needs.split("\n")}
        last = {it.name: now for it in tasks if it.name not in needed and (now := orjson.loads(it.now))}
        done = [name for name, now in last.items() if now["state"] == "done"]
        if sum(last[name].get("result_bytes", 0) for name in done) > RESULT_BYTES:
            done, error = [], "too_large"
        with_results = self._runs.tasks(run_id, done, ALL_RESULTS)
        results = {it.name: orjson.Fragment(it.result or "null") async for it in with_results}
        return _Finding(orjson.dumps({"id": run_id, "state": run.state, "results": results}), error)


def _object_of(look: Look) -> tuple[object, ...]:
    it = look.step
    if it.type:
        return it.type, it.subject, it.run, it.tenant, it.after, it.through, it.not_before
    # A `run` step makes another result of a run than the `ask` or `approval` that began it.
    return it.kind, it.created, it.provider, it.job, look.job is None
