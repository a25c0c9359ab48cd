"""Reads runs again and again, which brings those that have ended back from the archive."""

import asyncio
import random
from collections.abc import Sequence
from typing import Any

from chaos import workload
from chaos.api import Api

RECENT = 40  # runs; most have ended long enough ago to be archived


async def keep_revisiting(api: Api, chance: random.Random, runs: Sequence[str]) -> None:
    while True:
        await asyncio.sleep(0.4)
        if runs:
            await revisit(api, chance.choice(runs[-RECENT:]))


async def revisit(api: Api, id: str) -> None:
    await api.call("show", f"/v1/runs/{id}", method="GET", args={"id": id}, keep=_view)
    if id.startswith("flow-"):
        await api.call("list_steps", f"/v1/runs/{id}/tasks/flow/steps", method="GET", args={"id": id}, keep=_endings)


def _view(run: dict[str, Any]) -> dict[str, Any]:
    tasks = {name: [task["state"], task["result"]] for name, task in run["tasks"].items()}
    return {"state": run["state"], "undo": run["undo"], "tasks": tasks}


def _endings(listing: dict[str, Any]) -> dict[str, Any]:
    return workload.endings({step["name"]: step for step in listing["steps"]})
