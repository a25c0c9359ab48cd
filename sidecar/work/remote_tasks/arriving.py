"""From another region's task to what `remote_runs.lua` takes."""

import msgspec
from msgspec import Raw

from sidecar.core.errors import Forbidden, InvalidRequest, TooLarge
from sidecar.core.formats.documents import as_object
from sidecar.core.formats.models import decode
from sidecar.core.formats.names import shown
from sidecar.core.kernel import Kernel
from sidecar.messaging.artifacts.service import ArtifactService
from sidecar.messaging.regions.peers import Peers
from sidecar.messaging.regions.rights import PeerRights
from sidecar.work.remote_tasks import parcels
from sidecar.work.remote_tasks.messages import About, Task, check_json
from sidecar.work.runs.models import REMOTE_TASKS, RunRequest, needs_of
from sidecar.work.runs.service import RunService
from sidecar.work.usage.models import SPENDING


class Arrivals:
    def __init__(
        self, kernel: Kernel, runs: RunService, artifacts: ArtifactService, peers: Peers, rights: PeerRights
    ) -> None:
        self._formats = kernel.formats
        self._runs = runs
        self._artifacts = artifacts
        self._peers = peers
        self._rights = rights

    async def prepare_task(self, region: str, body: bytes) -> object:
        """A task that is refused has a `problem`, which goes home as its error."""
        task = msgspec.msgpack.decode(body, type=Task)
        await self._formats.require(REMOTE_TASKS)
        home = {name: getattr(task, name) for name in ("run", "created", "task", "round", "event", "line")}
        arrival = {"id": task.remote_run_for(region), "home": home | {"region": region}}
        try:
            return arrival | await self._accept(region, task)
        except (InvalidRequest, Forbidden, TooLarge) as error:
            return arrival | {"problem": f"The region {shown(self._peers.region)} refused it. {error.detail}"}

    async def _accept(self, region: str, task: Task) -> dict[str, object]:
        request, rights = _request_for(task), self._rights[region]
        await rights.require(needs_of(request.tasks))
        request.tenant = await rights.tenant_for(request.tenant)
        given = {name: it for name, it in as_object(check_json(task.given)).items() if name in ("results", "errors")}
        if task.caps:
            await self._formats.require(SPENDING)
        return {
            "artifacts": await parcels.unpack(self._artifacts, task.parcel),
            "prepared": (await self._runs.prepare_child(task.remote_run_for(region), request, task.traceparent)).value,
            "given": msgspec.json.encode(given | {"home": {"region": region, "run": task.run}}).decode(),
            "agent": f"{task.agent}@{region}",
            "caps": task.caps,
            "clock": task.clock,
            "forget": task.forget,
        }

    async def prepare_cancel(self, region: str, body: bytes) -> object:
        about = msgspec.msgpack.decode(body, type=About)
        if not await self._formats.has_been_used(REMOTE_TASKS):
            return None
        return {"id": about.remote_run_for(region), "round": about.round}


def _request_for(task: Task) -> RunRequest:
    """Read as any submission is. Its delay, its timeout and its undo stay with its home."""
    own = {name: getattr(task, name) for name in ("to", "type", "subject", "priority", "max_attempts")}
    body = {
        "tasks": {task.task: own | {"data": check_json(task.data)}},
        "input": check_json(task.input),
        "labels": task.labels,
        "tenant": task.tenant,
    }
    return decode(RunRequest, Raw(msgspec.json.encode(body)))
