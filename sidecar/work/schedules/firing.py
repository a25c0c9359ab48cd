"""Fires a schedule's slots when its timer is due. Several sidecars may do so at once: `tend_schedule.lua` decides."""

import asyncio
from contextlib import suppress

from sidecar.core import timing
from sidecar.core.errors import OUTAGES, NotFound, SidecarError
from sidecar.core.formats.documents import NULL
from sidecar.core.formats.durations import milliseconds
from sidecar.core.kernel import Kernel
from sidecar.core.redis.script_protocol import Emitted, Signal
from sidecar.core.tasks.background import happens_within
from sidecar.messaging.events.room import Room
from sidecar.messaging.events.service import EventService
from sidecar.messaging.queues.models import BacklogFull
from sidecar.messaging.queues.settling import ERROR_CHARACTERS
from sidecar.work.runs.service import RunService
from sidecar.work.schedules import store
from sidecar.work.schedules.models import CatchUp, Firing, Schedule, ScheduleSettings, id_of

_MOST_CAUGHT_UP = 1000
# A slot is fired well within this by a fleet that works, also if the sidecar that took it first is killed.
_MISSED_MS = 30_000


class Firer:
    def __init__(self, kernel: Kernel, events: EventService, runs: RunService) -> None:
        self._kernel = kernel
        self._events = events
        self._runs = runs
        self._room = Room(kernel)
        self._began: float | None = None
        self._has_elder = asyncio.Event()
        kernel.gate.on_change.append(self._note_start)
        kernel.signals.on("who_was_there", self._answer)
        kernel.signals.on("was_there", lambda _: self._has_elder.set())

    async def on_timer(self, name: str) -> None:
        await self._kernel.gate.require_open()
        step: dict[str, object] = {}
        due: list[int] = []
        expected = None
        while schedule := await self._kernel.scripts.call(store.TEND, {"name": name, **step}):
            settings = ScheduleSettings.of(schedule.settings)
            if schedule.pending:
                step = await self._start_run(settings, schedule.pending[0])
                continue
            step = {"version": schedule.version, "cursor": schedule.cursor}
            if not due or expected != (schedule.version, schedule.cursor):
                due, missed = await self._due(schedule, settings)
                if missed:
                    step["missed_through"] = missed
                    if not due:
                        continue
            if due:
                expected = (schedule.version, slot := due.pop(0))
                step["fire"] = await self.prepare(schedule, settings, slot, id_of(name, slot), records_refusal=True)
            else:
                step["sleep_until"] = next(settings.slots().after(schedule.cursor), 0)

    async def _due(self, schedule: Schedule, settings: ScheduleSettings) -> tuple[list[int], int | None]:
        """The slots to fire now, and the last of those before them that are left out."""
        slots, cursor = settings.slots(), schedule.cursor
        first = next(slots.after(cursor), None)
        if first is None or first > schedule.now:
            return [], None
        if not await self._was_missed(first, schedule.now):
            return slots.last(_MOST_CAUGHT_UP, cursor, schedule.now), None
        most = {CatchUp.NONE: 0, CatchUp.LAST: 1, CatchUp.ALL: _MOST_CAUGHT_UP}[settings.catch_up]
        latest = slots.last(most + 1, cursor, schedule.now)
        return (latest[1:], latest[0]) if len(latest) > most else (latest, None)

    async def _was_missed(self, slot: int, now: int) -> bool:
        """Whether no sidecar could fire it in its time."""
        if now - slot > _MISSED_MS:
            return True
        if self._was_there(slot):
            return False
        # Presence cannot tell, since it lists a killed sidecar for a while.
        self._has_elder.clear()
        await self._kernel.signals.tell_others([Signal("who_was_there", (slot, self._kernel.instance))])
        return not await happens_within(self._has_elder, timing.ROLL_CALL_SECONDS)

    def _note_start(self) -> None:
        self._began = self._began or self._kernel.now()

    def _was_there(self, slot: int) -> bool:
        return self._began is not None and milliseconds(self._began) <= slot

    def _answer(self, question: tuple[int, str]) -> None:
        if self._was_there(question[0]):
            self._kernel.background.errand(self._kernel.signals.tell_others([Signal("was_there", True, question[1])]))

    async def prepare(
        self, schedule: Schedule, settings: ScheduleSettings, slot: int, firing_id: str, records_refusal: bool = False
    ) -> dict[str, object]:
        """What `Schedule:fire` takes. A full store or backlog is waited out by the timer."""
        firing: dict[str, object] = {"slot": slot, "id": firing_id}
        if settings.run != NULL:
            return firing | {"overlap": settings.overlap}
        event = settings.new_event()
        event.attributes["id"] = firing_id
        try:
            entry = await self._events.prepare(event, schedule.agent)
        except SidecarError as error:
            if not records_refusal or isinstance(error, (BacklogFull, *OUTAGES)):
                raise
            return firing | {"error": error.detail[:ERROR_CHARACTERS]}
        await self._room.require([entry])
        return firing | {"entry": Emitted(entry.key, event.attributes["type"], entry.body.decode())}

    async def _start_run(self, settings: ScheduleSettings, firing: Firing) -> dict[str, object]:
        """Both calls may be repeated, since the run's id is the slot's."""
        if firing.cancels:
            with suppress(NotFound):
                await self._runs.cancel(firing.cancels, None, None)
        try:
            await self._runs.submit(firing.id, settings.new_run(), None, None, is_id_fresh=False)
        except SidecarError as error:
            if isinstance(error, OUTAGES):
                raise
            return {"started": firing.id, "error": error.detail[:ERROR_CHARACTERS]}
        return {"started": firing.id}
