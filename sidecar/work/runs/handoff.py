"""What runs add to a handoff: an ack's `result` and `tasks`, a delivery's inputs, and the clock of emitted events."""

import msgspec
import orjson
from msgspec import Raw, Struct

from sidecar.api.openapi.shapes import about, by_name, maybe, record, shape
from sidecar.api.openapi.values import JSON, payload
from sidecar.core.errors import InvalidRequest, UpgradePending
from sidecar.core.formats.documents import check_size
from sidecar.core.kernel import Kernel
from sidecar.messaging.artifacts.handoff import links_in
from sidecar.messaging.events.models import Event
from sidecar.messaging.events.service import PublishStep
from sidecar.messaging.queues.extensions import Ack, AckPart, DeliveryView, no_more_rights
from sidecar.messaging.queues.models import Claim, Delivery
from sidecar.work.runs import store
from sidecar.work.runs.clocks import clock_after
from sidecar.work.runs.graph import Graph, lay_out
from sidecar.work.runs.models import (
    EXTENDED,
    REMOTE_RUN_PREFIX,
    REMOTE_TASKS,
    RunConflict,
    TaskRequest,
    are_extended,
    needs_of,
    tasks_in_an_ack,
)
from sidecar.work.runs.placing import Placement
from sidecar.work.runs.reading import RunReader

_TASKS = about(maybe({"type": "object", "additionalProperties": shape(TaskRequest)}), "Added to the task's run.")
_INPUTS = {
    "input": about(JSON, "For a task, its run's input."),
    "results": about(by_name(payload("A first draft."), "draft"), "For a task, those of its needs."),
    "errors": about(by_name("timeout", "facts"), "For a task with `when`, why each of its other needs is not done."),
    "home": about(record(region="fra", run="r1"), "For a remote task, the run that it belongs to."),
}


class _Clocked(Struct):
    clock: str | None = None


class RunHandoff:
    def __init__(self, kernel: Kernel, runs: RunReader, placement: Placement) -> None:
        self._kernel = kernel
        self._runs = runs
        self._placement = placement
        self.extensions = (
            AckPart(
                "result", self._result, "result_part", no_more_rights, about(JSON, "Any JSON. Only a task's is kept.")
            ),
            AckPart(
                "tasks",
                self._tasks,
                "tasks_part",
                lambda value: needs_of(tasks_in_an_ack(value)),
                _TASKS,
                errors=[RunConflict, UpgradePending],
            ),
            PublishStep(self._stamp_clock, sees_other_regions=False),
            DeliveryView(self._add_inputs, _INPUTS),
        )

    async def _result(self, value: Raw, ack: Ack) -> object:
        return bytes(value).decode() if ack.claim.generation else None

    async def _tasks(self, value: Raw, ack: Ack) -> object:
        tasks = tasks_in_an_ack(value)
        if not tasks:
            return None
        if not ack.claim.generation:
            raise InvalidRequest("'tasks': this delivery is not a task, so there is no run to add them to.")
        head = ack.claim.head
        if head.run and head.run.startswith(REMOTE_RUN_PREFIX) and (await self._runs.run(head.run)).record.home:
            check_size(len(value), "The 'tasks' of a remote task's ack")
            lay_out(tasks, head.id, self._kernel.log.largest_entry, is_whole=False)  # what can be checked here
            return {"for_home": bytes(value).decode()}
        return await self.added(tasks, head.id)

    async def added(self, tasks: dict[str, TaskRequest], event_id: str) -> Graph:
        """The graph of the tasks that the task with this event adds to its run."""
        graph = lay_out(tasks, event_id, self._kernel.log.largest_entry, False, await self._placement.check(tasks))
        if graph.regions:
            await self._kernel.formats.require(REMOTE_TASKS)
        if are_extended(tasks):
            await self._kernel.formats.require(EXTENDED)
        return graph

    async def _stamp_clock(self, event: Event) -> Event:
        ack: Ack | None = event.request_notes.get("ack")
        if ack and ack.claim.generation:
            if "clock" not in event.request_notes:
                event.request_notes["clock"] = await self._clock_after(ack.claim)
            event.attributes.pop("clock", None)
            if clock := event.request_notes["clock"]:
                event.attributes["clock"] = clock
        return event

    async def _clock_after(self, claim: Claim) -> str | None:
        (body,) = await self._kernel.log.payloads([(claim.sequence, claim.key)])
        return clock_after(msgspec.json.decode(body or b"{}", type=_Clocked).clock, claim.head.task or "")

    async def _add_inputs(self, delivery: Delivery) -> dict[str, object]:
        if not delivery.claim.generation:
            return {}
        fields, uris = await self.inputs(delivery.claim.head.run, delivery.claim.head.task)
        return fields | links_in(delivery, uris) if uris else fields

    async def inputs(self, run_id: str | None, task: str | None) -> tuple[dict[str, object], list[str]]:
        """What a task's delivery carries, and the URIs of its artifacts."""
        args = {"id": run_id, "task": task, "from": 0}
        pages = [await self._kernel.scripts.call(store.TASK_INPUTS, args)]
        while pages[-1].next:
            pages.append(await self._kernel.scripts.call(store.TASK_INPUTS, args | {"from": pages[-1].next}))
        results = {need: orjson.Fragment(result) for page in pages for need, result in page.results}
        fields: dict[str, object] = {"input": orjson.Fragment(pages[0].input), "results": results}
        if pages[0].errors is not None:
            fields["errors"] = {need: error for page in pages for need, error in page.errors or ()}
        if pages[0].given:
            given = msgspec.json.decode(pages[0].given, type=dict[str, Raw])
            fields |= {name: orjson.Fragment(bytes(value)) for name, value in given.items()}
        return fields, [uri for page in pages for listed in page.artifacts for uri in orjson.loads(listed)]
