"""Every read of a stored run. Whatever shows, lists or forks one goes through `run`, `tasks` and `page`."""

from collections.abc import AsyncIterator

from msgspec.structs import asdict

from sidecar.core.formats.limits import BATCH_ITEMS
from sidecar.core.kernel import Kernel
from sidecar.work.runs import store
from sidecar.work.runs.archived import RunArchive
from sidecar.work.runs.models import RunFilter, RunState, StoredTask

ALL_RESULTS = 2**50  # as the `room` of `RunReader.tasks`


class RunReader:
    def __init__(self, kernel: Kernel, archive: RunArchive) -> None:
        self._archive = archive
        self._kernel = kernel
        self._scripts = kernel.scripts

    async def run(self, run_id: str, whole: bool = False, hold: bool = False) -> store.StoredRun:
        """Raises `NotFound`. Only the `whole` has the input and the tasks' names.

        `hold` keeps it in Redis for some seconds, for scripts that read what other features keep for it.
        """
        stored = await self._read({"id": run_id, "whole": whole, "hold": hold})
        assert stored
        return stored

    async def if_ended(self, run_id: str) -> store.StoredRun | None:
        return await self._read({"id": run_id, "if_ended": True})

    async def _read(self, args: dict[str, object]) -> store.StoredRun | None:
        await self._kernel.gate.require_open()
        return await self._scripts.call(store.READ_RUN, args)

    async def tasks(
        self, run_id: str, names: list[str], room: int = 0, with_data: bool = False
    ) -> AsyncIterator[StoredTask]:
        """Those that exist, with as many of their results and artifacts as fit into `room` bytes."""
        start = 0
        while start < len(names):
            args = {"id": run_id, "names": names[start : start + BATCH_ITEMS], "room": room, "with_data": with_data}
            page = await self._scripts.call(store.READ_TASKS, args)
            start += page.covered
            for task in page.tasks:
                room -= len(f"{task.result or ''}{task.artifacts or ''}".encode())
                yield task

    async def page(self, wanted: RunFilter, before: int, limit: int) -> tuple[list[RunState], int | None]:
        runs: list[RunState] = []
        cursor: int | None = before
        while cursor is not None and len(runs) < limit:
            args = asdict(wanted) | {"before": cursor, "limit": limit - len(runs)}
            page = await self._scripts.call(store.LIST_RUNS, args)
            found = page.records
            if page.stubs:
                archived = filter(wanted.has_time_of, await self._archive.records(page.stubs))
                found = sorted([*found, *archived], key=lambda run: -run.created)
            runs += filter(wanted.has_terms_of, found)
            cursor = page.cursor
        return runs, cursor
