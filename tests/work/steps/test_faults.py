"""Steps through kills, and through the loss of a backend."""

import asyncio
import random
from collections import defaultdict

import aiohttp
import pytest

from tests.core.journal.calls import lose_redis
from tests.harness import faults
from tests.harness.waiting import eventually
from tests.work.runs.graphs import show, submit, task
from tests.work.steps.calls import call, start, states, step, suspend, until_nothing_is_kept


async def test_each_step_has_one_result_while_sidecars_are_killed(fleet):
    sidecars, chance = [await fleet.spawn(name, tick=1) for name in "ab"], random.Random(16)
    await sidecars[0].subscribe(ack_timeout=1, max_attempts=1000, backoff={"max": 1})
    await sidecars[0].subscribe("critic", types=[], ack_timeout=1, max_attempts=1000, backoff={"max": 1})
    ids = await sidecars[0].publish_many(40)
    seen, asked, finished = defaultdict(set), defaultdict(set), set()

    async def handle(sidecar, delivery):
        id = delivery["event"]["id"]
        for name, body in {
            "roll": {"result": chance.random()},
            "nap": {"sleep": 0.1},
            "ask": {"ask": {"to": "critic", "data": id}},
            "paid": {"event": {"type": "paid", "subject": id}},
        }.items():
            reply = await call(sidecar, delivery, name, **body)
            if reply.status != 200:
                return
            seen[id, name].add(str(reply.json | {"replayed": None}))
        finished.add(id)
        await sidecar.settle("ack", delivery)

    async def criticise(sidecar, delivery):
        event = delivery["event"]
        asked[event["data"]].add(event["run"])
        paid = {"type": "paid", "subject": event["data"]}
        await sidecar.settle("ack", delivery, {"result": chance.random(), "emit": [paid, paid]})

    async def work(name, handler):
        while True:
            sidecar = chance.choice(sidecars)
            try:
                reply = await sidecar.post(f"/v1/subscriptions/{name}/next", wait=0.1)
                for delivery in reply.json.get("deliveries", ()):
                    await handler(sidecar, delivery)
            except aiohttp.ClientError:
                await asyncio.sleep(0.02)

    async with asyncio.TaskGroup() as group:
        workers = [group.create_task(work(*it)) for it in [("work", handle), ("critic", criticise)] * 3]
        for count, victim in zip((20, 70, 120), sidecars * 2, strict=False):
            await eventually(lambda count=count: len(seen) >= count, 60, 0.002)
            victim.kill()
            victim.launch()
            await victim.until_ready()
        await sidecars[0].until_status(backlog=0, in_flight=0, suspended=0, dead=0, timeout=60)
        for worker in workers:
            worker.cancel()
    assert finished == set(ids)
    assert {len(it) for it in (*seen.values(), *asked.values())} == {1}
    await until_nothing_is_kept(fleet)


async def test_steps_and_their_waits_outlive_redis_with_the_journal(own_fleet):
    sidecar = await own_fleet.start(durability="journal")
    await sidecar.subscribe()
    await sidecar.subscribe("critic", types=[])
    await submit(sidecar, {"a": task()})
    delivery = await sidecar.take()
    await step(sidecar, delivery, "large", result="x" * 20_000)
    await start(sidecar, delivery, "paid", event={"type": "paid"})
    await start(sidecar, delivery, "nap", sleep="1h")
    await start(sidecar, delivery, "ask", ask={"to": "critic"})
    await suspend(sidecar, delivery, "all", all=["paid", "nap", "ask"])

    await lose_redis(own_fleet, sidecar)
    await suspend(sidecar, delivery, "all")
    await sidecar.publish("paid", id="p")
    await sidecar.ack(await sidecar.take("critic"), result=7)
    await lose_redis(own_fleet, sidecar)
    await own_fleet.advance("1h")
    delivery = await sidecar.take()
    results = {name: it["result"] for name, it in delivery["steps"].items()}
    assert (results["large"], results["paid"]["id"], results["ask"]) == ("x" * 20_000, "p", 7)
    await sidecar.ack(delivery)
    assert (await show(sidecar))["state"] == "done"


@pytest.mark.parametrize("is_task", [False, True])
async def test_with_redis_durability_a_recovery_dispatches_suspended_work_afresh(own_fleet, is_task):
    sidecar = await own_fleet.start()
    await sidecar.subscribe()
    await (submit(sidecar, {"a": task()}) if is_task else sidecar.publish())
    await suspend(sidecar, await sidecar.take(), "nap", sleep="1h")
    await faults.until_flushed(own_fleet)
    await faults.flush_redis(own_fleet)
    await faults.recover(sidecar)
    if is_task:  # runs go with Redis
        await submit(sidecar, {"a": task()})
    assert "steps" not in await sidecar.take()


async def test_a_wait_finds_its_event_in_a_log_that_a_recovery_has_cut(own_fleet):
    sidecar = await own_fleet.start()
    await sidecar.subscribe()
    await submit(sidecar, {"a": task()})
    delivery = await sidecar.take()
    copy = await faults.back_up(own_fleet.nats)
    await faults.back_in_service(sidecar)
    await sidecar.publish_many(20, "other.filler")
    await suspend(sidecar, delivery, "paid", event={"type": "paid"})
    await faults.restore(own_fleet.nats, copy)
    await faults.recover(sidecar)
    await sidecar.publish("paid")
    delivery = await sidecar.take()
    assert list(states(delivery)) == ["paid"]
    assert (await step(sidecar, delivery, "paid", wait=10))["state"] == "done"
