"""The phases of an erasure. Each may be done again from its start, by any sidecar."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import aclosing, suppress
from typing import NamedTuple

from sidecar.core.errors import NotFound
from sidecar.core.formats.limits import PAGE_BYTES
from sidecar.core.formats.times import parse_time
from sidecar.core.kernel import Kernel
from sidecar.core.log.blobs import Owner
from sidecar.core.log.entries import Entry
from sidecar.core.redis.script_protocol import Script
from sidecar.messaging.artifacts.models import shas_in, uris_in
from sidecar.messaging.artifacts.sweeping import Sweeper
from sidecar.messaging.regions.service import RegionService
from sidecar.ops.erasure import store
from sidecar.ops.erasure.job_events import job_of
from sidecar.ops.erasure.models import PHASES, Erasure
from sidecar.ops.erasure.regions import last_covered
from sidecar.work.archive.service import Archive
from sidecar.work.output.service import OutputService
from sidecar.work.state.service import StateService
from sidecar.work.steps.erasing import erase_copies, erase_copies_in_run

_AT_ONCE = 32
_ENTRIES_AT_ONCE = 256
_PAUSE_SECONDS = 0.2
_DELETING_IN_NATS = ("log", "bodies", "artifacts", "journal")


class Stores(NamedTuple):
    """The features that keep something outside Redis."""

    sweeper: Sweeper
    archive: Archive
    state: StateService
    output: OutputService
    regions: RegionService


class Removal:
    def __init__(self, kernel: Kernel, stores: Stores, erasure: Erasure) -> None:
        self.erasure = erasure
        self._kernel = kernel
        self._scripts = kernel.scripts
        self._stores = stores

    async def do_phase(self) -> None:
        phases: dict[str, Callable[[], Awaitable[dict[str, object] | None]]] = {
            "beginning": self._find_bounds,
            "runs": self._remove_runs,
            "queues": self._clear_queues,
            "records": self._clear_records,
            "log": self._clear_log,
            "bodies": self._delete_bodies,
            "artifacts": self._remove_artifacts,
            "journal": self._kernel.snapshots.forget_the_past,
        }
        phase = self.erasure.phase
        await self._kernel.gate.require_open()
        if phase == "regions":  # their answers end it
            await self._run_through(store.TELL)
            return await self._note(phase)
        if phase in _DELETING_IN_NATS:
            await self._await_backup()
        found = await phases[phase]()
        return await self._note(phase, to=PHASES[PHASES.index(phase) + 1], **found or {})

    async def _await_backup(self) -> None:
        """The journal that one has saved may still refer to what is about to go. A later backup's does not."""
        while await self._kernel.streams.is_being_saved():  # noqa: ASYNC110
            await asyncio.sleep(_PAUSE_SECONDS)

    async def _note(self, phase: str, **progress: object) -> None:
        self.erasure = await self._scripts.call(store.ADVANCE, {"id": self.erasure.id, "phase": phase, **progress})

    async def _steps(self, script: Script[store.Step], **args: object) -> AsyncIterator[store.Step]:
        cursor = None
        while cursor is not False:
            step = await self._scripts.call(script, {"id": self.erasure.id, "cursor": cursor, **args})
            yield step
            cursor = step.cursor

    async def _run_through(self, script: Script[store.Step], **args: object) -> None:
        async for _ in self._steps(script, **args):
            pass

    async def _noted(self, notes: str) -> list[str]:
        return await self._scripts.collect(store.NOTED, {"id": self.erasure.id, "notes": notes})

    async def _covers(self, owners: Sequence[object]) -> list[bool]:
        return await self._scripts.call(store.COVERS, {"id": self.erasure.id, "owners": owners}) if owners else []

    async def _find_bounds(self) -> dict[str, object]:
        await self._kernel.intake.flush()
        state, origin = (await self._kernel.log.info()).state, self.erasure.origin
        last = await last_covered(self._kernel.log, origin) if origin and self.erasure.tenant else state.last_seq
        if not self.erasure.awaits:
            return {"last": last}
        logged = round(parse_time(state.last_ts) * 1e6) if state.last_seq else 0
        return {"last": last, "logged": logged, "packed": await self._stores.regions.pack_all()}

    async def _remove_runs(self) -> None:
        await self._run_through(store.GATHER_RUNS)
        await _in_groups(self._remove_run, await self._noted("runs"))

    async def _remove_run(self, run_id: str) -> None:
        args: dict[str, object] = {"id": self.erasure.id, "run": run_id}
        while True:
            try:
                if not await self._scripts.call(store.RUN, args):
                    return
            except NotFound:
                args["is_lost"] = True

    async def _clear_queues(self) -> None:
        for script in (store.POINTERS, store.LETTERS, store.JOBS):
            await self._run_through(script)
        for space in self.erasure.spaces:
            with suppress(NotFound):
                await self._stores.state.delete_space(space, None)
                await self._note("queues", counts={"spaces": 1})
        await self._kernel.intake.flush()

    async def _clear_records(self) -> None:
        erasure = self.erasure.id
        async for step in self._steps(store.KEYS):
            await _in_groups(lambda work: erase_copies(self._kernel, erasure, work), step.works)
        await _in_groups(lambda run: erase_copies_in_run(self._kernel, erasure, run), await self._noted("holders"))
        await self._kernel.intake.flush()

    async def _clear_log(self) -> None:
        jobs, log = set(await self._noted("jobs")), self._kernel.log
        while self.erasure.phase == "log" and (after := self.erasure.log_scanned) < self.erasure.log_end:
            page, scanned = await self._page(after)
            covered = await self._covered(page, jobs)
            shas = list({sha for entry in covered for sha in shas_in(uris_in(entry.body))})
            for start in range(0, len(shas), _ENTRIES_AT_ONCE):
                await self._note("log", artifacts=shas[start : start + _ENTRIES_AT_ONCE])
            if sequences := [entry.sequence for entry in covered]:
                await self._run_through(store.SEQUENCES, sequences=sequences)
                await log.stream.erase(sequences)
            await self._note("log", after=after, scanned=scanned, counts={"events": len(covered)})

    async def _page(self, after: int) -> tuple[list[Entry], int]:
        """The next entries, and the sequence that they reach."""
        page, size = [], 0
        async with aclosing(self._kernel.log.scan(after, self.erasure.log_end)) as entries:
            async for entry in entries:
                page.append(entry)
                size += len(entry.body)
                if len(page) == _ENTRIES_AT_ONCE or size >= PAGE_BYTES:
                    return page, entry.sequence
        return page, self.erasure.log_end

    async def _covered(self, page: list[Entry], jobs: set[str]) -> list[Entry]:
        tenant = self.erasure.tenant
        owned = [it for it in page if it.head and (it.head.run or (tenant and it.head.tenant == tenant))]
        verdicts = await self._covers([Owner.of(entry) for entry in owned])
        sequences = {entry.sequence for entry, is_covered in zip(owned, verdicts, strict=True) if is_covered}
        return [it for it in page if it.sequence in sequences or (jobs and job_of(it, tenant) in jobs)]

    async def _remove_artifacts(self) -> dict[str, object]:
        return {"counts": {"artifacts": await self._stores.sweeper.remove_unless_named(await self._noted("artifacts"))}}

    async def _await_leftovers(self) -> None:
        while await self._scripts.call(store.HAS_LEFTOVERS):  # noqa: ASYNC110
            await asyncio.sleep(_PAUSE_SECONDS)

    async def _delete_blobs(self) -> None:
        async for owned in self._kernel.blobs.unneeded():
            verdicts = await self._covers([owner for owner, _ in owned])
            covered = [message for (_, message), is_covered in zip(owned, verdicts, strict=True) if is_covered]
            if shas := [sha for message in covered for sha in shas_in(uris_in(message.body))]:
                await self._note("bodies", artifacts=shas)
            await self._kernel.blobs.stream.erase([message.sequence for message in covered])

    async def _clear_outgoing(self) -> None:
        erasure = self.erasure
        spaces = set(erasure.origin.spaces if erasure.origin else erasure.spaces)

        async def covers(parcels: list[tuple[dict[str, str], int]]) -> list[bool]:
            is_old = [sequence <= erasure.packed for _, sequence in parcels]
            owners = [
                {**owner, "created": 0} if old else owner for (owner, _), old in zip(parcels, is_old, strict=True)
            ]
            verdicts = zip(await self._covers(owners), owners, is_old, strict=True)
            return [is_covered or (old and owner.get("space") in spaces) for is_covered, owner, old in verdicts]

        # In a peer, later writes to a space may go too. Its checksums show that, and a snapshot follows.
        await self._stores.regions.erase(covers)

    async def _delete_bodies(self) -> None:
        async def covers(copies: list[tuple[int, int]]) -> list[bool]:
            return await self._scripts.call(store.COVERS, {"id": self.erasure.id, "copies": copies})

        await self._await_leftovers()
        await self._delete_blobs()
        await self._stores.archive.erase_copies(covers)
        await self._stores.output.erase(self._covers)
        await self._clear_outgoing()
        while not await self._kernel.copies.flush():  # noqa: ASYNC110
            await asyncio.sleep(_PAUSE_SECONDS)


async def _in_groups(work: Callable[[str], Awaitable[None]], names: list[str]) -> None:
    for start in range(0, len(names), _AT_ONCE):
        await asyncio.gather(*map(work, names[start : start + _AT_ONCE]))
