"""Steps and suspended work as the API shows them."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import NamedTuple

import orjson

from sidecar.api.openapi.shapes import Like
from sidecar.core.errors import NotFound
from sidecar.core.formats.limits import BATCH_ITEMS
from sidecar.core.formats.names import shown
from sidecar.core.formats.times import format_time
from sidecar.core.kernel import Kernel
from sidecar.core.log.entries import Head, format_sequence
from sidecar.messaging.queues.models import Delivery
from sidecar.work.runs.service import RunService
from sidecar.work.runs.views import waiting_view
from sidecar.work.steps import store
from sidecar.work.steps.models import NAME, SHOWN_BYTES, Step, Suspended

View = dict[str, object]


class HistoryView(NamedTuple):
    """An extension point: adds fields to the first page of a task's steps."""

    # Gets the id of the task's work, or None if it has no record.
    fields_for: Callable[[str | None], Awaitable[View]]
    adds: Mapping[str, Like]  # for the OpenAPI document


class StepReader:
    def __init__(self, kernel: Kernel, runs: RunService, history_views: Sequence[HistoryView]) -> None:
        self._kernel = kernel
        self._scripts = kernel.scripts
        self._runs = runs
        self._history_views = history_views

    async def view(self, step: Step) -> View:
        view: View = {
            "state": step.state,
            "result": orjson.Fragment(await store.result_of(self._kernel.blobs, step)),
            "error": step.error,
        }
        return view | {"result_omitted": True} if step.is_omitted else view

    async def _views(self, steps: list[Step]) -> list[View]:
        if any(step.blob and not step.is_omitted for step in steps):
            return await asyncio.gather(*map(self.view, steps))
        return [await self.view(step) for step in steps]

    async def of_delivery(self, delivery: Delivery) -> View:
        if not delivery.claim.work:
            return {}
        args = {"work": delivery.claim.work, "limit": BATCH_ITEMS, "room": SHOWN_BYTES}
        page = await self._scripts.call(store.READ, args)
        steps = page.items
        while page.cursor:
            page = await self._scripts.call(store.READ, {**args, "cursor": page.cursor, "room": page.room})
            steps += page.items
        views = zip(steps, await self._views(steps), strict=True)
        return {"steps": {step.name: view for step, view in views}} if steps else {}

    async def one(self, delivery_id: str, name: str) -> View:
        step = None
        if await self._kernel.formats.has_been_used(NAME):
            step = await self._scripts.call(store.READ_ONE, {"id": delivery_id, "name": name})
        if step is None:
            raise NotFound(f"This work has no step {shown(name)}.")
        return await self.view(step)

    async def of_task(self, run_id: str, task: str, after: int, limit: int) -> View:
        await self._runs.show_task(run_id, task)
        steps: list[Step] = []
        work, room = None, SHOWN_BYTES
        cursor = after if await self._kernel.formats.has_been_used(NAME) else None
        owner = {"created": str((await self._runs.reader.run(run_id, hold=True)).record.created), "task": task}
        while cursor is not None and len(steps) < limit:
            args = {**owner, "cursor": cursor, "limit": limit - len(steps), "room": room}
            page = await self._scripts.call(store.READ, args)
            steps, cursor, room, work = steps + page.items, page.cursor, page.room, page.work
        views = zip(steps, await self._views(steps), strict=True)
        history: View = {"steps": [_history(step) | view for step, view in views], "cursor": cursor and str(cursor)}
        for extension in () if after else self._history_views:
            history |= await extension.fields_for(work)
        return history

    async def suspended(self, subscription: str | None, run: str | None, cursor: str, limit: int) -> View:
        found: list[Suspended] = []
        position = cursor if await self._kernel.formats.has_been_used(NAME) else None
        while position is not None and len(found) < limit:
            args = {"subscription": subscription, "run": run, "cursor": position or None, "limit": limit - len(found)}
            page = await self._scripts.call(store.LIST_SUSPENDED, args)
            found, position = found + page.items, None if page.cursor is None else str(page.cursor)
        return {"suspended": list(map(_suspended, found)), "cursor": position and position.encode().hex()}


def _time(moment: int | None) -> str | None:
    return format_time(moment) if moment else None


def _history(step: Step) -> View:
    return {
        "name": step.name,
        "kind": step.kind,
        "attempt": step.attempt,
        "started_at": _time(step.began_at),
        "ended_at": _time(step.ended_at),
        "until": _time(step.due),
        "replays": step.replays,
        "replayed_at": _time(step.replayed_at),
        "run": step.child or (step.run if step.kind == "run" else None),
        "child": step.child is not None,
        "event": step.type and {"type": step.type, "subject": step.subject, "run": step.run},
        "job": step.job and {"provider": step.provider, "id": step.job},
    }


def _suspended(it: Suspended) -> View:
    head = Head.unpack(it.head)
    return {
        "subscription": it.subscription,
        "run": head.run,
        "task": head.task,
        "attempt": it.attempt,
        "since": format_time(it.since),
        "event": {"id": head.id, "type": head.type, "subject": head.subject, "sequence": format_sequence(it.origin)},
        "waiting_for": waiting_view(it.waiting_for),
    }
