"""Two stages of agents work under load while sidecars and servers are killed at random."""

import asyncio
import random
from collections import Counter

from tests.harness.faults import assert_chain_is_whole, back_in_service, crash, insist, until_flushed
from tests.harness.waiting import eventually

SEED = 2
KILLS = 9


async def test_nothing_is_lost_or_done_twice(fleet):
    sidecars = await asyncio.gather(*(fleet.spawn(tick=0.5) for _ in range(3)))
    for name in ("job", "result"):
        await sidecars[0].subscribe(name, [f"{name}.>"], ack_timeout=2, max_attempts=1000)
    routing, accepted, completions = random.Random(SEED), [], Counter()
    enough = asyncio.Event()

    async def post(path, body=None, **query):
        return await insist(lambda: routing.choice(sidecars).post(path, body, **query))

    async def produce(producer):
        while not enough.is_set():
            id = f"{producer}-{len(accepted)}"
            (await post("/v1/events", {"type": "job.ready", "id": id})).ok(202)
            accepted.append(id)
            await eventually(lambda: len(accepted) - completions.total() / 2 < 100 or enough.is_set(), 60)

    async def work(name, body):
        while True:
            for delivery in (await post(f"/v1/subscriptions/{name}/next", wait=1, max=3)).ok()["deliveries"]:
                reply = await post(f"/v1/deliveries/{delivery['id']}/ack", body)
                assert reply.status in (200, 409), reply
                completions[name, delivery["event"]["id"]] += reply.status == 200

    async def kill_at_random():
        chance = random.Random(SEED)
        victims = [*sidecars, fleet.nats, fleet.redis, fleet.nats, fleet.redis, *chance.choices(sidecars, k=KILLS - 7)]
        chance.shuffle(victims)
        for victim in victims:
            goal = completions.total() + chance.randrange(20, 120)
            await eventually(lambda goal=goal: completions.total() >= goal, 60, interval=0.005)
            if victim in sidecars:
                await victim.until_ready()
                victim.kill()
                victim.launch()
            else:
                await crash(victim)
        enough.set()

    async with asyncio.TaskGroup() as group:
        stages = [("job", {"emit": [{"type": "result.made"}]}), ("result", {})]
        workers = [group.create_task(work(*stage)) for stage in stages * 3]
        await asyncio.gather(produce("a"), produce("b"), kill_at_random())
        await eventually(lambda: completions.total() >= 2 * len(accepted), 60)
        for worker in workers:
            worker.cancel()

    await back_in_service(*sidecars)
    results = await sidecars[0].events(types="result.>")
    assert sorted(result["cause"] for result in results) == sorted(accepted)
    expected = Counter([*(("job", id) for id in accepted), *(("result", result["id"]) for result in results)])
    assert +completions == expected
    await until_flushed(fleet)
    await assert_chain_is_whole(fleet)
    assert Counter((it["subscription"], it["event"]) for it in await fleet.audit("delivery.acked")) == expected
