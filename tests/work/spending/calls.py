"""Shorthands for tests of spending. Only output is priced, at a cent a token, so amounts are in cents."""

import asyncio
import itertools
import json
from collections import defaultdict
from datetime import UTC, datetime, timedelta

from aiohttp import web

from tests.harness.waiting import eventually
from tests.providers.proxy.rig import CHAT, providers
from tests.providers.proxy.standin import StandIn
from tests.work.runs.graphs import show

_numbers = itertools.count()


class Model(StandIn):
    """Each request says what it will cost. One that is `held` is answered once the test lets it go."""

    def __init__(self):
        super().__init__()
        self.arrived = set()
        self.gates = defaultdict(asyncio.Event)
        self.handler = self._reply

    async def _reply(self, _request):
        ask = json.loads(self.seen[-1].body)
        self.arrived.add(ask["name"])
        if ask["held"]:
            await self.gates[ask["name"]].wait()
        return web.json_response({"usage": {"prompt_tokens": 3, "completion_tokens": ask["cents"]}})

    @property
    def settings(self):
        return {"providers": providers(self, budget=None, prices={"m": {"input": 0, "output": 10_000}})}

    async def hold(self, sidecar, payer, name, estimate, cents=None, **options):
        """A call that has reached the model and stays open."""
        call = asyncio.create_task(ask(sidecar, payer, estimate, cents, name=name, held=True, **options))
        await eventually(lambda: name in self.arrived or call.done())
        assert not call.done(), call.result()
        return call


async def ask(sidecar, payer, estimate, cents=None, *, name=None, held=False, wait=0, model="m"):
    """`payer` is a delivery, or has a `run` or a `tenant`."""
    named = {"Delivery": payer["id"]} if "id" in payer else payer
    headers = {f"Sidecar-{it}": value for it, value in named.items()} | {"Sidecar-Wait": str(wait)}
    body = {"model": model, "max_tokens": estimate, "cents": estimate if cents is None else cents, "held": held}
    return await sidecar.post(CHAT, body | {"name": name or next(_numbers)}, headers=headers)


async def refused(sidecar, payer, estimate):
    reply = await ask(sidecar, payer, estimate)
    reply.problem(402, "cost_cap_reached")
    return reply.json


async def tool(sidecar, delivery, usd, label=None, **options):
    (await sidecar.settle("usage", delivery, {"usd": usd, "label": label}, **options)).ok()


async def tenant(sidecar, name):
    return (await sidecar.get(f"/v1/tenants/{name}")).ok()


async def cap_tenant(sidecar, name, usd, per="month"):
    return (await sidecar.put(f"/v1/tenants/{name}", {"max_cost": {"usd": usd, "per": per}})).ok()


async def cap_run(sidecar, usd, id="r"):
    return (await sidecar.patch(f"/v1/runs/{id}", {"max_cost": usd})).ok()


async def until_spent(sidecar, usd, id="r"):
    async def matches():
        run = await show(sidecar, id)
        return run["usage"]["usd"] == usd and run

    return await eventually(matches)


async def usage(sidecar, **query):
    """Every page."""
    rows, cursor = [], None
    while True:
        page = (await sidecar.get("/v1/usage", cursor=cursor, **query)).ok()
        rows, cursor = rows + page["usage"], page["cursor"]
        if not cursor:
            return rows


async def go_to(fleet, moment):
    await fleet.advance(f"{round(moment.timestamp() - await fleet.now())}s")


async def begin_a_day(fleet):
    """Move to an hour past midnight, so that the test stays within a day. Returns that time."""
    now = datetime.fromtimestamp(await fleet.now(), UTC)
    morning = now.replace(hour=1, minute=0, second=0, microsecond=0) + timedelta(days=1)
    await go_to(fleet, morning)
    return morning
