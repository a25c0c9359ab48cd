"""Defining, steering and reading schedules."""

from sidecar.core.errors import InvalidRequest, NotFound, SidecarError
from sidecar.core.formats.documents import NULL
from sidecar.core.formats.durations import milliseconds
from sidecar.core.formats.names import check_name, digest, shown
from sidecar.core.kernel import Kernel
from sidecar.core.log.definitions import page_of_names
from sidecar.core.namespace import random_id
from sidecar.work.runs.service import RunService
from sidecar.work.schedules import store
from sidecar.work.schedules.firing import Firer
from sidecar.work.schedules.models import LONGEST_NAME, Firing, Schedule, ScheduleSettings, id_of


class ScheduleService:
    def __init__(self, kernel: Kernel, runs: RunService, firer: Firer) -> None:
        self._runs = runs
        self._kernel = kernel
        self._scripts = kernel.scripts
        self._firer = firer

    def check(self, name: str, settings: ScheduleSettings) -> None:
        try:
            check_name(name, LONGEST_NAME)
        except ValueError as error:
            raise InvalidRequest(f"A schedule's name {error}.") from None
        settings.check()
        if settings.run != NULL:
            try:
                self._runs.check(settings.new_run())
            except SidecarError as error:
                raise type(error)(f"'run': {error.detail}") from None

    async def put(
        self, name: str, settings: ScheduleSettings, receipt: str | None = None, only_if_absent: bool = False
    ) -> tuple[Schedule, bool]:
        """The schedule as it now is, and whether it is new."""
        self.check(name, settings)
        if settings.run != NULL and not only_if_absent:  # a declared one may come before the regions do
            await self._runs.placement.check(settings.new_run().tasks)
        await self._kernel.formats.require(store.FEATURE)
        await self._kernel.gate.require_open()
        timing = digest(str(settings.cron), str(settings.every), settings.timezone)
        args = {"name": name, "settings": settings.text(), "timing": timing, "only_if_absent": only_if_absent}
        result = await self._scripts.call(store.PUT, args, receipt)
        if result.outcome != "kept":
            await self._kernel.copies.copy_now(store.KIND, name)
        return result.schedule, result.outcome == "created"

    async def pause(self, name: str, paused: bool, receipt: str | None) -> Schedule:
        await self._require_any(name)
        schedule = await self._scripts.call(store.PAUSE, {"name": name, "paused": paused}, receipt)
        await self._kernel.copies.copy_now(store.KIND, name)
        return schedule

    async def delete(self, name: str, receipt: str | None) -> None:
        await self._require_any(name)
        await self._scripts.call(store.DELETE, {"name": name}, receipt)
        await self._kernel.copies.copy_now(store.KIND, name)

    async def trigger(self, name: str, receipt: str | None) -> Firing:
        schedule, now = await self.show(name), milliseconds(self._kernel.now())
        firing_id = f"{id_of(name, now)}-{random_id()[:6]}"
        firing = await self._firer.prepare(schedule, ScheduleSettings.of(schedule.settings), now, firing_id)
        fired = await self._scripts.call(store.TRIGGER, {"name": name, "fire": firing}, receipt)
        if "overlap" in firing:
            await self._firer.on_timer(name)  # so that the run exists when the caller looks for it
            last = (await self.show(name)).last
            return last if last and last.id == fired.id else fired
        return fired

    async def show(self, name: str) -> Schedule:
        await self._require_any(name)
        for schedule in await self._scripts.collect(store.SHOW, {"names": [name]}):
            return schedule
        raise _not_found(name)

    async def page(self, after: str, limit: int) -> tuple[list[Schedule], str | None]:
        if not await self._kernel.formats.has_been_used(store.FEATURE):
            return [], None
        names, last = await page_of_names(self._scripts, store.KIND, after, limit)
        return await self._scripts.collect(store.SHOW, {"names": names}), last

    async def _require_any(self, name: str) -> None:
        if not await self._kernel.formats.has_been_used(store.FEATURE):
            raise _not_found(name)


def _not_found(name: str) -> NotFound:
    return NotFound(f"There is no schedule {shown(name)}; create it with a PUT.")
