"""Agents work on while a release's sidecars are replaced one by one, and while the journal is then switched on."""

import asyncio
from collections import Counter

from tests.core.ha.load import Load
from tests.core.journal.calls import until_in_force
from tests.harness import faults
from tests.work.runs.graphs import show


async def replace(fleet, sidecar, **settings):
    """With the current code at the same address, where the load finds it."""
    sidecar.terminate()
    assert await sidecar.exit_code() == 0
    return await fleet.spawn(listen=sidecar.variables["SIDECAR_LISTEN"], tick=0.5, **settings)


async def test_a_rolling_upgrade_and_then_the_journal_lose_and_repeat_nothing(own_fleet, release):
    fleet = own_fleet
    sidecars = await asyncio.gather(*(fleet.spawn(tree=release.tree, tick=0.5) for _ in range(3)))
    first, *_, last = sidecars
    # One task of a chain is done at each stage.
    stages = ["released", "one-new", "two-new", "all-new", "journal", "rebuilt"]
    tasks = {name: {"to": "chain", "needs": stages[:number][-1:]} for number, name in enumerate(stages)}
    await first.subscribe("chain", ["chain.>"], ack_timeout="10m")
    (await first.post("/v1/runs", {"id": "r", "tasks": tasks})).ok()
    lease = (await first.post("/v1/leases/held", {"ttl": "10m"})).ok()

    async def do_next_task(sidecar):
        delivery = await sidecar.take("chain", wait=30)
        await sidecar.ack(delivery, result=delivery["event"]["task"])

    async with Load(sidecars) as load:
        await do_next_task(first)
        for sidecar in sidecars:
            (await sidecar.get("/v1/namespace")).problem(404)  # the release has no such route
            newest = await replace(fleet, sidecar)
            assert (await sidecar.get("/v1/namespace")).ok()["format"] == 1
            await load.progress()
            await do_next_task(sidecar)

        await replace(fleet, newest, durability="journal")
        await until_in_force(first)
        await load.progress()
        await faults.back_in_service(first)
        await do_next_task(first)

        await faults.flush_redis(fleet)
        await load.progress()
        await faults.back_in_service(*sidecars)
        await do_next_task(last)

    assert load.repeated == []
    await faults.until_flushed(fleet)
    acked = Counter(it["event"] for it in await fleet.audit("delivery.acked") if it["subscription"] == "work")
    assert acked == Counter(load.accepted)
    run = await show(last)
    assert {name: (it["result"], it["attempt"]) for name, it in run["tasks"].items()} == {it: (it, 1) for it in stages}
    assert (await last.post("/v1/leases/held/release", {"token": lease["token"]})).ok()["released"]
