"""One round of work that uses each feature. Its names are new each time, so that whatever is left behind adds up."""

import asyncio
import random
from dataclasses import dataclass
from typing import Any

from aiohttp import web

from tests.harness.client import Client

KEPT = "3m"
SETTINGS = {
    "dedup_window": "15m",
    "audit_retention": "1h",
    **{f"{it}_retention": KEPT for it in ("log", "artifact", "output", "run", "job")},
    "public_url": "http://127.0.0.1",
}
TENANTS, HISTORY = 5, 50
WAIT = 30
# Events this large fill each sidecar's cache of recent payloads before the sizes are judged.
DATA = "x" * 30_000


def provider_settings(url: str) -> dict[str, Any]:
    return {
        "model": {"kind": "openai", "base_url": url, "prices": {"m": {"input": 1, "output": 1}}},
        "farm": {"kind": "generic", "base_url": url, "status_path": "/jobs/{id}", "succeeded": ["succeeded"]},
    }


def provider() -> web.Application:
    async def chat(_: web.Request) -> web.Response:
        choices = [{"index": 0, "message": {"content": "word " * 2000}, "finish_reason": "stop"}]
        return web.json_response({"choices": choices, "usage": {"prompt_tokens": 10, "completion_tokens": 50}})

    async def job(request: web.Request) -> web.Response:
        return web.json_response({"id": request.match_info["id"], "status": "succeeded"})

    app = web.Application()
    app.add_routes([web.post("/v1/chat/completions", chat), web.get("/jobs/{id}", job)])
    return app


@dataclass
class Load:
    home: Client
    worker: Client  # of the same region, called over its socket
    abroad: Client

    async def define(self) -> None:
        await self.home.subscribe("events", ["soak.ready"], order="subject", max_attempts=2, backoff={"initial": 0.01})
        await self.home.subscribe("tasks", ["soak.task"], fair={"max_in_flight": 3})
        await self.home.subscribe("chores", ["soak.chore"])
        await self.abroad.subscribe("news", ["news.>"])
        await self.abroad.subscribe("tasks", ["soak.task"])
        definitions = {
            "budgets/calls": {"limits": {"tokens": {"rate": 1000, "per": 1}}},
            "schedules/events": {"every": 10, "event": {"type": "soak.chore"}},
            "schedules/runs": {"every": 20, "run": {"tasks": {"chore": {"to": "chores"}}}},
            "spaces/local": {"history": HISTORY},
            **{f"tenants/t{it}": {"max_cost": {"usd": 1000, "per": "day"}} for it in range(TENANTS)},
        }
        for path, body in definitions.items():
            (await self.home.put(f"/v1/{path}", body)).ok()
        for sidecar in (self.home, self.abroad):
            (await sidecar.put("/v1/spaces/ballast", {"history": 1})).ok()
            (await sidecar.put("/v1/spaces/shared", {"scope": "global", "history": HISTORY})).ok()

    async def round(self, number: int) -> None:
        name, tenant = f"n{number:07}", f"t{number % TENANTS}"
        await self._events(name, tenant)
        await self._run(name, tenant)
        await self._coordinate(name)
        await self.worker.work_off("chores")

    async def _events(self, name: str, tenant: str) -> None:
        uri = (await self.home.post("/v1/artifacts", random.Random(name).randbytes(5000))).ok()["uri"]
        event = {"type": "soak.ready", "subject": name, "tenant": tenant, "data": DATA}
        (await self.home.post("/v1/events", [event | {"artifacts": [uri]}, event])).ok()
        await self.worker.nack(await self.worker.take("events", WAIT))
        for _ in range(2):
            state = [{"space": "local", "key": name, "value": name, "ttl": KEPT}]
            emit = [{"type": "news.made", "data": DATA}]
            await self.worker.ack(await self.worker.take("events", WAIT), emit=emit, state=state)
        for _ in range(2):
            await self.abroad.ack(await self.abroad.take("news", WAIT))

    async def _run(self, name: str, tenant: str) -> None:
        tasks = {"draft": {"to": "tasks"}, "check": {"to": "tasks", "region": "sin", "needs": ["draft"]}}
        run = {"id": name, "tenant": tenant, "labels": {"round": name}, "max_cost": 5, "tasks": tasks}
        (await self.home.post("/v1/runs", run)).ok()
        (await self.home.post(f"/v1/runs/{name}/links", {})).ok()

        first = await self.worker.take("tasks", WAIT)
        await _ask_model(self.worker, first)
        (await self.worker.settle("steps/large", first, {"result": "x" * 10_000})).ok()
        (await self.worker.settle("steps/nap", first, {"sleep": 0.05, "suspend": False})).ok()
        (await self.worker.settle("steps/answer", first, {"ask": {"to": "chores"}})).ok(202)
        async with asyncio.timeout(WAIT):
            while not (woken := await self.worker.next("tasks", wait=0.1)):
                await self.worker.work_off("chores")
        await _ask_model(self.worker, woken[0])
        await self.worker.ack(woken[0], result=name)

        remote = await self.abroad.take("tasks", WAIT)
        await _ask_model(self.abroad, remote)
        await self.abroad.ack(remote, result=name)
        ended = (await self.home.get(f"/v1/runs/{name}", wait=WAIT)).ok()
        assert ended["state"] == "done", ended
        (await self.home.get(f"/v1/runs/{name}/output")).ok()

    async def _coordinate(self, name: str) -> None:
        at_home = {"Sidecar-Region": "fra"}
        lease = (await self.abroad.post(f"/v1/leases/{name}", {"ttl": "1m"}, headers=at_home)).ok()
        (await self.abroad.post(f"/v1/leases/{name}/release", {"token": lease["token"]}, headers=at_home)).ok()
        once = (await self.home.post(f"/v1/once/{name}", {"keep": KEPT}, headers={"Idempotency-Key": name})).ok()
        (await self.home.post(f"/v1/once/{name}/done", {"token": once["token"], "result": name})).ok()
        taken = (await self.home.post("/v1/budgets/calls/take", {"cost": {"tokens": 5}})).ok()
        (await self.home.post("/v1/budgets/calls/settle", {"ticket": taken["ticket"], "cost": {"tokens": 3}})).ok()
        (await self.home.post("/v1/jobs", {"provider": "farm", "id": name, "sla": 1})).ok()
        (await self.home.put(f"/v1/state/shared/{name}", {"value": name, "ttl": KEPT})).ok()
        for sidecar in (self.home, self.abroad):
            (await sidecar.patch("/v1/state/shared/count", {"incr": {"n": 1}})).ok()
            # It fills the journal and not Redis, so that there is a snapshot every few minutes.
            for _ in range(3):
                (await sidecar.put("/v1/state/ballast/key", {"value": name * 4000})).ok()


async def _ask_model(sidecar: Client, delivery: dict[str, Any]) -> None:
    body = {"model": "m", "max_tokens": 100, "messages": []}
    headers = {"Content-Type": "application/json"}
    (await sidecar.settle("proxy/model/v1/chat/completions", delivery, body, headers=headers)).ok()
    (await sidecar.settle("output", delivery, {"text": "word " * 100})).ok()
