"""Has a tenant's marker stored in every way, erases the tenant, and kills the sidecar that is at it."""

import asyncio
import itertools
import secrets
from typing import Any

from chaos import workload
from chaos.api import Api, Reply
from chaos.provider import Provider
from chaos.stage import Stage
from tests.harness.relay import script

# The sidecar is killed as it calls one of these. The first is in the phase `log`.
SCRIPTS = ("erasure_covers", "erase_run", "erase_keys", "has_leftovers", "erase_pointers", "erase_jobs", "gather_runs")
# A try that got no answer may be held up by a fault for so long. Once the erasure has begun, it would be new work.
STRAGGLER_SECONDS = 5


class Erasures:
    def __init__(self, stage: Stage, api: Api, provider: Provider) -> None:
        self._stage = stage
        self._api = api
        self._provider = provider
        self._numbers = itertools.count()
        self._ready: list[tuple[int, str]] = []

    async def prepare(self) -> None:
        """The first tenant, before any fault, so that even a short run erases it amid them."""
        number, marker = await self._mark()
        await self._search("marked", marker)
        self._ready.append((number, marker))

    async def _mark(self) -> tuple[int, str]:
        number, marker = next(self._numbers), f"marker-{secrets.token_hex(8)}"
        await _Traces(self._api, self._provider, f"gone-{number}", marker).leave()
        return number, marker

    async def erase_one(self, moved: asyncio.Event, _: int) -> None:
        """And another, if no kill has interrupted that. Each new phase sets `moved`."""
        was_interrupted = False
        while not was_interrupted:
            number, marker = self._ready.pop() if self._ready else await self._mark()
            tenant, traps = f"gone-{number}", self._stage.set_traps(script(SCRIPTS[number % len(SCRIPTS)]))
            async with asyncio.TaskGroup() as group:
                erasing = group.create_task(self._erase(tenant, moved))
                was_interrupted = await self._stage.kill_trapped(traps, until=erasing)
            self._api.recorder.note("erased", tenant=tenant, marker=marker, was_interrupted=was_interrupted)
            # By the end of the run, later snapshots have purged the journal in any case.
            await self._search("searched", marker, only="journal")

    async def _erase(self, tenant: str, moved: asyncio.Event) -> None:
        view = (await self._api.call("erase", "/v1/erasures", {"tenant": tenant, "spaces": [tenant]}, keyed=True)).body
        while view["state"] != "done":
            phase, view = view["phase"], await self._api.get(f"/v1/erasures/{view['id']}?wait=1.5")
            if view["phase"] != phase:
                self._api.recorder.note("erasing", tenant=tenant, phase=view["phase"])
                moved.set()

    async def _search(self, op: str, marker: str, only: str | None = None) -> None:
        self._api.recorder.note(op, places=await self._stage.backends.places_of([marker], only))


class _Traces:
    """Its calls and its events' types are its own, so the other checks do not miss what is erased."""

    def __init__(self, api: Api, provider: Provider, tenant: str, marker: str) -> None:
        self._api = api
        self._provider = provider
        self._tenant = tenant
        self._marker = marker
        self._has_stragglers = False

    async def leave(self) -> None:
        tenant, marker = self._tenant, self._marker
        settings = {"types": [f"{tenant}.*"], "ack_timeout": workload.ACK_TIMEOUT, "max_attempts": 1000}
        await self._call(f"/v1/subscriptions/{tenant}", settings, "PUT")
        task = {"to": tenant, "data": marker}
        running = {"undoable": task | {"undo": task}, "held": task | {"needs": ["undoable"]}}
        for name, tasks in (("ended", {"ends": task}), ("running", running)):
            await self._call("/v1/runs", {"id": f"{tenant}.{name}", "tenant": tenant, "input": marker, "tasks": tasks})
        uri = (await self._call("/v1/artifacts", marker.encode())).body["uri"]
        events = [self._event("dies", artifacts=[uri]), self._event("sleeps"), self._event("waits", notbefore="1h")]
        await self._call("/v1/events", events)
        await self._call(f"/v1/state/{tenant}/key", {"value": marker}, "PUT", keyed=True)
        job = f"{tenant}-job"
        await self._call("/v1/jobs", {"provider": workload.PROVIDER, "id": job, "tenant": tenant})
        self._has_stragglers |= not await self._provider.send(job, {"id": job, "status": "succeeded", "note": marker})
        unseen = {"ends", "undoable", "held", "dies", "sleeps"}
        while unseen:
            for delivery in (await self._call(f"/v1/subscriptions/{tenant}/next?wait=1&max=5")).body["deliveries"]:
                name = delivery["event"].get("task") or delivery["event"]["subject"]
                await self._handle(name, delivery)
                unseen.discard(name)
        await asyncio.sleep(STRAGGLER_SECONDS * self._has_stragglers)

    def _event(self, name: str, **more: object) -> dict[str, object]:
        names = {"type": f"{self._tenant}.{name}", "id": f"{self._tenant}.{name}", "subject": name}
        return {**names, "tenant": self._tenant, "data": self._marker, **more}

    async def _handle(self, name: str, delivery: dict[str, Any]) -> None:
        """A delivery that is lost on the way leaves fewer traces."""
        path, marker = f"/v1/deliveries/{delivery['id']}", self._marker
        if name == "dies":
            await self._call(f"{path}/nack", {"outcome": "dead", "error": marker})
        elif name == "sleeps":
            await self._call(f"{path}/steps/small", {"result": marker}, keyed=True)
            await self._call(f"{path}/proxy/{workload.PROVIDER}/echo", {"text": marker})
            await self._call(f"{path}/steps/approved", {"approval": marker})
        elif name == "held":
            await self._call(f"{path}/extend", {"progress": marker})
            once = f"/v1/once/{self._tenant}.{delivery['fence']}"
            if (claim := await self._call(once, {"delivery": delivery["id"]}, keyed=True)).ok:
                await self._call(f"{once}/done", {"token": claim.body["token"], "result": marker})
        else:
            await self._call(f"{path}/steps/large", {"result": marker * 1000})
            await self._call(f"{path}/ack", {"result": marker, "emit": [self._event(f"{name}_done", type="unheard")]})

    async def _call(self, path: str, body: Any = None, method: str = "POST", keyed: bool = False) -> Reply:
        reply = await self._api.call("mark", path, body, method=method, args={"path": path}, keep=bool, keyed=keyed)
        self._has_stragglers |= reply.was_repeated
        return reply
