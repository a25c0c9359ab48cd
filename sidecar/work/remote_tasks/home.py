"""A remote task at its run's home: sending it, and taking its reports."""

import asyncio
from contextlib import suppress

import msgspec
import orjson
from msgspec import Raw

from sidecar.core.errors import Forbidden, InvalidRequest, StorageFull, TooLarge
from sidecar.core.formats.documents import check_size
from sidecar.core.kernel import Kernel
from sidecar.core.redis.script_protocol import Script
from sidecar.messaging.artifacts.models import ArtifactGone
from sidecar.messaging.artifacts.service import ArtifactService
from sidecar.messaging.regions.rights import PeerRights
from sidecar.work.output.models import DATA
from sidecar.work.output.service import OutputService
from sidecar.work.remote_tasks import parcels
from sidecar.work.remote_tasks.messages import Outcome, Report, check_json
from sidecar.work.runs.graph import Graph
from sidecar.work.runs.handoff import RunHandoff
from sidecar.work.runs.models import REMOTE_TASKS, needs_of, tasks_in_an_ack

_SENT_AT_ONCE = 16  # each holds its inputs in memory

_DUE = Script[tuple[str, int] | None]("due_remote_task", tuple[str, int] | None)
_SEND = Script("send_remote_task", bool)
_RESEND = Script("resend_remote_tasks", bool)


class Home:
    def __init__(
        self, kernel: Kernel, handoff: RunHandoff, artifacts: ArtifactService, output: OutputService, rights: PeerRights
    ) -> None:
        self._kernel = kernel
        self._handoff = handoff
        self._artifacts = artifacts
        self._output = output
        self._rights = rights
        self._turns = asyncio.Semaphore(_SENT_AT_ONCE)
        self._waiting: set[str] = set()

    async def send(self, timer: str) -> None:
        """Serves the timer of a task that is ready, which rings again for as long as that is not sent."""
        if timer in self._waiting:
            return
        self._waiting.add(timer)
        async with self._turns:
            self._waiting.remove(timer)
            await self._kernel.gate.require_open()
            with suppress(StorageFull):  # the link is full, and the script has put the timer off
                await self._send(*timer.split("\n"))

    async def _send(self, run_id: str, task: str) -> None:
        args: dict[str, object] = {"id": run_id, "task": task}
        if not (due := await self._kernel.scripts.call(_DUE, args)):
            return
        args["generation"], size = due
        fields, uris = await self._handoff.inputs(run_id, task)
        given = orjson.dumps({name: value for name, value in fields.items() if name != "input"})
        size += len(given) + len(orjson.dumps(fields["input"]))
        try:
            args |= {"parcel": await parcels.pack(self._artifacts, uris, size), "given": given.decode()}
        except (TooLarge, ArtifactGone) as error:
            args["problem"] = error.detail
        await self._kernel.scripts.call(_SEND, args)

    async def resend(self, region: str) -> None:
        if await self._kernel.formats.has_been_used(REMOTE_TASKS):
            await self._kernel.scripts.call(_RESEND, {"region": region})

    async def prepare_report(self, region: str, body: bytes) -> object:
        report, graph = msgspec.msgpack.decode(body, type=Report), None
        await self._kernel.formats.require(REMOTE_TASKS)
        if report.output:
            for part in (part for item in report.output for part in item.parts if part[0] == DATA):
                check_json(part[1:])
            await self._output.require()
        if outcome := report.outcome:
            try:
                graph = await self._accept(region, report.event, outcome)
            except (InvalidRequest, Forbidden, TooLarge) as error:
                report.outcome = Outcome(outcome.attempt, outcome.agent, f"Its ack was refused at home. {error.detail}")
        return msgspec.structs.asdict(report) | {"graph": graph}

    async def _accept(self, region: str, event_id: str, outcome: Outcome) -> Graph | None:
        """Check it, and store its artifacts. Returns the tasks that it adds."""
        if outcome.result:
            check_size(len(outcome.result), "'result'")
            check_json(outcome.result)
        parcel, added, outcome.parcel, outcome.tasks = outcome.parcel, outcome.tasks, None, None
        outcome.artifacts = await parcels.unpack(self._artifacts, parcel) if parcel else None
        if not added:
            return None
        tasks = tasks_in_an_ack(Raw(added.encode()))
        await self._rights[region].require(needs_of(tasks))
        return await self._handoff.added(tasks, event_id)
