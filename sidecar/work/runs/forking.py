"""Makes a new run's graph from an earlier run's: which tasks keep their results, which are redone, and which go."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from sidecar.core.errors import InvalidRequest, NotFound
from sidecar.core.formats.names import digest, shown
from sidecar.work.runs.graph import Linked, link, undo_field
from sidecar.work.runs.models import RunConflict, RunState, TaskSpec, TaskState, names_in
from sidecar.work.runs.reading import ALL_RESULTS, RunReader
from sidecar.work.runs.store import StoredRun
from sidecar.work.runs.uploading import Upload

_decode_spec = msgspec.json.Decoder(TaskSpec).decode
_decode_state = msgspec.json.Decoder(TaskState).decode


class _Task(NamedTuple):
    spec: TaskSpec
    needs: list[str]
    is_done: bool
    acked_at: int


class Fork(NamedTuple):
    source: str
    tasks: dict[str, _Task]  # each after the one that added it
    adders: dict[str, str]
    kept: set[str]

    def specs_to_work(self) -> Iterator[TaskSpec]:
        return (task.spec for name, task in self.tasks.items() if name not in self.kept)

    async def send(self, reader: RunReader, upload: Upload, incarnation: str) -> dict[str, object]:
        """Returns the arguments for `submit_run.lua` that stand for its graph. Results pass through page by page."""
        tasks: dict[str, Linked] = {}
        for name, task in self.tasks.items():
            # As if they were added in the new run, so that a fork of the fork can tell by whom.
            salt = tasks[self.adders[name]].spec.id if name in self.adders else incarnation
            tasks[name] = Linked(replace(task.spec, id=digest(salt, name)), task.needs)
        afresh, kept = [name for name in tasks if name not in self.kept], [name for name in tasks if name in self.kept]
        for names, room in ((afresh, 0), (kept, ALL_RESULTS)):
            async for stored in reader.tasks(self.source, names, room, with_data=True):
                await upload.add("data", stored.name, stored.data)
                await upload.add("data", undo_field(stored.name), stored.undo_data)
                if names is kept:
                    await upload.add("tasks", stored.name, stored.now)
                    await upload.add("results", stored.name, stored.result)
                    await upload.add("artifacts", stored.name, stored.artifacts)
        return await upload.finish(link(tasks, is_whole=True))


async def plan_fork(reader: RunReader, source: StoredRun, starts: list[str]) -> Fork:
    run, tasks = source.record, {}
    if run.is_undo:
        raise RunConflict("This run undoes another, so it cannot be forked. Retry it, or fork its parent.")
    if run.home_region:
        raise RunConflict(f"This run is part of a remote task. Fork that task's run, in {shown(run.home_region)}.")
    async for stored in reader.tasks(run.id, names_in(source.names)):
        now = _decode_state(stored.now)
        # What was done after the names were read may have added tasks that are not among them.
        is_done = now.state == "done" and int(now.done_fence) <= source.fence
        tasks[stored.name] = _Task(_decode_spec(stored.spec), names_in(stored.needs), is_done, int(now.done_fence))
    if unknown := [name for name in starts if name not in tasks]:
        raise InvalidRequest(f"'from': the run has no task {shown(unknown[0])}.")
    undone = await _undone(reader, run, [name for name, task in tasks.items() if task.is_done and task.spec.undo])
    return await asyncio.to_thread(_plan, run, tasks, [*starts, *undone])


async def _undone(reader: RunReader, run: RunState, undoable: list[str]) -> list[str]:
    """Tasks whose undo has begun, or is sure to be tried. A fork must not build on them."""
    if not run.undo:
        return undoable if run.ending else []
    with suppress(NotFound):
        if (await reader.run(run.undo)).record.state != "running":
            return [it.name async for it in reader.tasks(run.undo, undoable) if _decode_state(it.now).has_started]
    return undoable


def _plan(run: RunState, tasks: dict[str, _Task], starts: list[str]) -> Fork:
    adders = _adders(tasks, run.incarnation)
    added, dependents = defaultdict(list), defaultdict(list)
    for name, task in tasks.items():
        added[adders.get(name)].append(name)
        for need in task.needs:
            dependents[need].append(name)

    afresh: set[str] = set()
    left_out: set[str] = set()
    to_redo = list(starts)
    to_drop = [name for name, adder in adders.items() if not tasks[adder].is_done]
    while to_redo or to_drop:
        if to_redo and (name := to_redo.pop()) not in afresh:
            afresh.add(name)
            to_redo += dependents[name]
            to_drop += added[name]
        if to_drop and (name := to_drop.pop()) not in left_out:
            left_out.add(name)
            # A task cannot stay without its need, so whichever added it must do that again.
            to_redo += (name, *(adders[it] for it in dependents[name]))
    order = added[None]
    for name in order:  # it grows, so that each comes after its adder
        order += added[name]
    staying = {name: tasks[name] for name in order if name not in left_out}
    return Fork(run.id, staying, adders, {name for name, it in staying.items() if it.is_done and name not in afresh})


def _adders(tasks: dict[str, _Task], incarnation: str) -> dict[str, str]:
    """Which task's ack added which. No release stores that, but an added task's event id derives from its adder's."""
    # Tasks are listed in the order of those acks, so the search seldom has to go round.
    candidates = sorted(tasks, key=lambda name: (not tasks[name].acked_at, tasks[name].acked_at))
    adders, last = {}, 0
    for name, task in tasks.items():
        if digest(incarnation, name) != task.spec.id:
            order: Iterable[int] = chain(range(last, len(candidates)), range(last))
            last = next(at for at in order if digest(tasks[candidates[at]].spec.id, name) == task.spec.id)
            adders[name] = candidates[last]
    return adders
