"""Waits until all work is done, and then adds what the namespace holds to the history."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from typing import Any

from chaos.api import Api
from chaos.history import History
from chaos.revisiting import revisit
from chaos.spending import note_charges, note_remote_charges
from chaos.stage import Stage
from chaos.workload import CONTESTED, COUNTERS, LEDGER, SPACE

READERS = 8


async def settle(stages: Sequence[Stage], seconds: float) -> bool:
    """It ends the agents. Returns whether the sidecars answer, be the work done or not."""
    unfinished = silence = ["an answer from the sidecars"]
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            for stage in stages:
                for sidecar in stage.sidecars:
                    await stage.until_up(sidecar, "/readyz")
            # One region's last work may make more for another, which was looked at before.
            while unfinished := await _unfinished_anywhere([*stages, *stages[:-1]]):  # noqa: ASYNC110
                await asyncio.sleep(0.3)
            unfinished = ["there are records to log"]
            for stage in stages:
                stage.stop_agents()
            for stage in stages:
                while await stage.backends.owes_records():  # noqa: ASYNC110
                    await asyncio.sleep(0.1)
            unfinished = []
    for stage in stages:
        stage.stop_agents()
    stages[0].recorder.note("settled", unfinished=unfinished)
    return unfinished is not silence


async def _unfinished_anywhere(stages: Sequence[Stage]) -> list[str]:
    for stage in stages:
        if found := await _unfinished(stage.api, stage):
            return [f"in {stage.region}, {it}" for it in found] if stage.peers else found
    return []


async def _unfinished(api: Api, stage: Stage) -> list[str]:
    end = (await api.get("/v1/events?after=now"))["cursor"]
    owed, found = await stage.backends.owed(int(end)), []
    for it in (await api.get("/v1/subscriptions"))["subscriptions"]:
        kinds = ("backlog", "in_flight", "parked", "suspended", "capped", "dead")
        found += [f"{it['name']} has {kind} {it[kind]}" for kind in kinds if it[kind]]
    found += [f"{run['id']} is running" for run in (await api.get("/v1/runs?state=running"))["runs"]]
    found += [f"{job['id']} is open" for job in (await api.get("/v1/jobs?state=open"))["jobs"]]
    found += owed if not stage.is_home or await stage.backends.archived() else [*owed, "no run has been archived"]
    if stage.peers:
        found += await _unshared(api)
    if not found and stage.is_home:
        found += _lagging_watchers(stage, (await api.get(f"/v1/spaces/{SPACE}"))["revision"])
    if not found and (await api.get("/v1/events?after=now"))["cursor"] != end:
        found.append("the log is growing")
    return found


async def _unshared(api: Api) -> list[str]:
    peers = (await api.get("/v1/regions"))["regions"]
    found = [f"a link is behind: {it}" for it in peers if it["pending"] or not it["connected"]]
    spaces = {name: await api.get(f"/v1/spaces/{name}") for name in (COUNTERS, CONTESTED)}
    return found + [f"the space {name} has not settled" for name, it in spaces.items() if not it["settled"]]


def _lagging_watchers(stage: Stage, revision: int) -> list[str]:
    lagging = []
    for agent in stage.agents:
        history = History.read(stage.folder / "history", f"agent-*.{agent.pid}.jsonl")
        seen = [it.args["revision"] for it in history.of("watching")] + [it[0] for it in history.items("changed")]
        if max(seen, default=0) < revision:
            lagging.append(f"a watcher is at revision {max(seen, default=0)} of {revision}")
    return lagging


async def take_stock(api: Api, stage: Stage) -> None:
    note = api.recorder.note
    async for events in _pages(api, "/v1/events?types=chaos.>,sidecar.job.>,sidecar.store.>", "events", "after"):
        fields = ("type", "id", "sequence", "subject", "cause", "data", "sidecarregion")
        note("logged", items=[{name: event.get(name) for name in fields} for event in events])
    async for items in _pages(api, f"/v1/state/{SPACE}?prefix=", "items"):
        note("counted", items=[(int(fence), count) for item in items for fence, count in item["value"].items()])
    async for items in _pages(api, f"/v1/state/{LEDGER}?prefix=", "items"):
        note("entered", items=[entry for item in items for entry in item["value"].items()])
    for key in {call.args["key"] for call in History.read(stage.folder / "history", "agent-*").of("done")}:
        reply = await api.call("result", f"/v1/once/{key}", method="GET", keep=lambda _: None)
        note("results", items=[(key, reply.body.get("result"))])
    async for runs in _pages(api, "/v1/runs?", "runs"):
        note("runs", items=[(run["id"], run["state"]) for run in runs])
        await asyncio.gather(*(_revisit_each(api, runs[start::READERS]) for start in range(READERS)))
    note("archived", copies=await stage.backends.archived())
    async for letters in _pages(api, "/v1/dead?", "dead"):
        note("dead", items=letters)
    async for records in _pages(api, "/v1/audit?", "records"):
        note("audited", items=[(it["subscription"], it["event"]) for it in records if it["action"] == "delivery.acked"])
        note("debounced", items=[it["event"] for it in records if it["action"] == "event.debounced"])
        stepped = [it for it in records if it["action"].startswith(("step.", "delivery.suspended", "event.woken"))]
        note("stepped", items=[(it["event"], it["action"], it["step"] if "kind" in it else None) for it in stepped])
        note("tasks_done", items=[(it["run"], it["task"]) for it in records if it["action"] == "task.done"])
        note("fired", items=[it["run"] or it["event"] for it in records if it["action"] == "schedule.fired"])
        note("estimated", items=[it["run"] for it in records if it["action"] == "usage.estimated"])
    history = History.read(stage.folder / "history", "director.jsonl")
    for period in history.of("period"):
        await note_charges(api, period.args["tenant"])
    for ending in history.of("spent_everywhere"):
        await note_remote_charges(api, ending.args["run"])
    if stage.peers:
        note("shared", **{name: await _values(api, name) for name in (COUNTERS, CONTESTED)})
    note("searched", places=await stage.backends.places_of([it.args["marker"] for it in history.of("erased")]))
    note("verified", **await api.get("/v1/audit/verify"))


async def _values(api: Api, space: str) -> dict[str, Any]:
    return {it["key"]: it["value"] async for page in _pages(api, f"/v1/state/{space}?prefix=", "items") for it in page}


async def _revisit_each(api: Api, runs: list[dict[str, Any]]) -> None:
    for run in runs:
        await revisit(api, run["id"])


async def _pages(api: Api, path: str, plural: str, parameter: str = "cursor") -> AsyncIterator[list[Any]]:
    page = await api.get(f"{path}&limit=500")
    while page[plural]:
        yield page[plural]
        if page["cursor"] is None:
            return
        page = await api.get(f"{path}&limit=500&{parameter}={page['cursor']}")
