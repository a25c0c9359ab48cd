"""Runs whose workers speak, and a reader who follows their output live."""

from collections.abc import Sequence
from contextlib import aclosing
from typing import Any

from chaos import workload
from chaos.api import Api


async def talk(api: Api, id: str, regions: Sequence[str | None] = (None, None)) -> None:
    """A chain of tasks, each in its region. The reader resumes at any sidecar, by the last id that it has seen."""
    tasks: dict[str, Any] = {}
    for name, region in zip(workload.TALK_TASKS, regions, strict=False):
        tasks[name] = {"to": "speakers", "needs": list(tasks)[-1:]} | ({"region": region} if region else {})
    args = {"id": id, "regions": dict(zip(tasks, regions, strict=True))}
    await api.call("submit_talk", "/v1/runs", {"id": id, "tasks": tasks}, args=args, keep=lambda _: None)
    heard: list[dict[str, Any]] = []
    cursor = None
    while not any(item["kind"] == "end" for item in heard):
        async with aclosing(api.stream(f"/v1/runs/{id}/output", cursor)) as stream:
            async for messages in stream:
                heard += [it.data if it.event == "message" else {"kind": it.event} for it in messages]
                cursor = messages[-1].id
    api.recorder.note("heard", id=id, items=heard)
