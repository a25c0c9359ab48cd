"""Keeps the schedules firing from before the first fault until after the last."""

import asyncio
from datetime import datetime

from chaos.api import Api
from chaos.workload import SCHEDULES


async def start_schedules(api: Api) -> None:
    for name, body in SCHEDULES.items():
        reply = await api.call("define", f"/v1/schedules/{name}", body, method="PUT")
        api.recorder.note("first_slot", name=name, slot=_seconds(reply.body["next"][0]))


async def stop_schedules(api: Api) -> None:
    await asyncio.gather(*(_stop(api, name) for name in SCHEDULES))


async def _stop(api: Api, name: str) -> None:
    """A pause drops the slots that are overdue, so it waits until the schedule has caught up."""
    path = f"/v1/schedules/{name}"
    slot = _seconds((await api.get(path))["next"][0])
    while not (last := (await api.get(path))["last"]) or _seconds(last["slot"]) < slot:  # noqa: ASYNC110
        await asyncio.sleep(0.2)
    api.recorder.note("last_slot", name=name, slot=slot)
    await api.call("pause", f"{path}/pause")


def _seconds(time: str) -> int:
    return int(datetime.fromisoformat(time).timestamp())
