"""Sends a remote run's output home as it comes, and then its outcome."""

import orjson
from msgspec import Struct

from sidecar.core.errors import NotFound, TooLarge
from sidecar.core.formats.limits import BATCH_ITEMS
from sidecar.core.kernel import Kernel
from sidecar.core.redis.script_protocol import Script
from sidecar.messaging.artifacts.models import ArtifactGone
from sidecar.messaging.artifacts.service import ArtifactService
from sidecar.work.output.models import DATA, START, TEXT, Item, Position
from sidecar.work.output.service import OutputService
from sidecar.work.remote_tasks import parcels
from sidecar.work.remote_tasks.messages import Said

_LOOK_SECONDS = 5  # for whether anybody still speaks


class Unsent(Struct):
    created: int
    path: str | None = None  # of its output, once it has any
    cursor: str | None = None
    version: str | None = None  # once it has ended
    artifacts: str = "[]"
    size: int = 0  # of its result and its ack's tasks


_READ = Script[Unsent | None]("read_remote_run", Unsent | None)
_SEND_OUTPUT = Script("send_remote_output", bool)
_SEND_OUTCOME = Script("send_remote_outcome", bool)
_RESUME = Script[None]("resume_remote_run", type(None))


class Reporter:
    """Several sidecars may report on one remote run. The scripts take each part from whichever is first."""

    def __init__(self, kernel: Kernel, output: OutputService, artifacts: ArtifactService) -> None:
        self._kernel = kernel
        self._output = output
        self._artifacts = artifacts
        self._has_news: dict[str, bool] = {}  # for each remote run that is being reported on
        kernel.signals.on("remote_run_due", lambda run_id: kernel.background.errand(self.report(run_id)))

    async def report(self, run_id: str) -> None:
        """Also serves the remote run's timer."""
        is_under_way, self._has_news[run_id] = run_id in self._has_news, True
        if is_under_way:
            return
        try:
            while self._has_news[run_id] and not self._kernel.draining:
                self._has_news[run_id] = False
                await self._kernel.gate.require_open()
                if unsent := await self._kernel.scripts.call(_READ, {"id": run_id}):
                    is_all_sent = not unsent.path or await self._send_output(run_id, unsent.path, unsent)
                    if unsent.version and is_all_sent:
                        await self._send_outcome(run_id, unsent)
        except NotFound:
            pass  # it has been erased meanwhile
        finally:
            del self._has_news[run_id]

    async def resume(self, timer: str) -> None:
        await self._kernel.scripts.call(_RESUME, {"timer": timer})

    async def _send_output(self, run_id: str, path: str, unsent: Unsent) -> bool:
        """For as long as it is spoken at this sidecar. True once its end has been reached."""
        sent = unsent.cursor
        async with self._output.open(run_id, Position.parse(sent) if sent else START, unsent.created) as feed:
            while not feed.ended:
                if items := await feed.items(BATCH_ITEMS):
                    output = [said for item in items if (said := _as_said(item, run_id))]
                    args = {"id": run_id, "created": unsent.created, "output": output, "from": sent, "to": feed.cursor}
                    if not await self._kernel.scripts.call(_SEND_OUTPUT, args):
                        self._has_news[run_id] = True
                        return False
                    sent = feed.cursor
                elif self._output.speakers.are_under(path):
                    await feed.wait(_LOOK_SECONDS)
                else:
                    break
            return feed.is_over

    async def _send_outcome(self, run_id: str, unsent: Unsent) -> None:
        args: dict[str, object] = {"id": run_id, "version": unsent.version}
        try:
            args["parcel"] = await parcels.pack(self._artifacts, orjson.loads(unsent.artifacts), unsent.size)
        except (TooLarge, ArtifactGone) as error:
            args["problem"] = error.detail
        await self._kernel.scripts.call(_SEND_OUTCOME, args)


def _as_said(item: Item, run_id: str) -> Said | None:
    """What its children say counts as the task's own, since home does not know them. It notes the task's end itself."""
    dispatch = int(item.dispatch or 0)
    if item.kind in ("text", "data"):
        part = TEXT + item.text if item.text is not None else f"{DATA}{item.data}"
        return Said("said", dispatch, item.attempt, [part])
    if item.kind == "reset":
        return Said("reset", dispatch, item.attempt)
    if item.run == run_id and item.state == "running":
        return Said("task", dispatch, item.attempt, state="running")
    return None
