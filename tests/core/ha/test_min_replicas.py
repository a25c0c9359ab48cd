"""SIDECAR_REDIS_MIN_REPLICAS, on a primary with one replica."""

import asyncio
import re

import pytest

from sidecar.cli.local.servers import RedisServer
from tests.harness.clusters import command, is_in_sync
from tests.harness.doctor import troubles, until_doctor_says
from tests.harness.faults import back_in_service, frozen, insist, logged, until_flushed
from tests.harness.waiting import eventually


@pytest.fixture
async def replica(own_fleet, binaries, tmp_path):
    await command(own_fleet.redis, "CONFIG", "SET", "repl-diskless-sync-delay", 0)
    with RedisServer(binaries, tmp_path / "replica", options=[f"replicaof 127.0.0.1 {own_fleet.redis.port}"]) as server:
        await eventually(lambda: is_in_sync(server))
        yield server
        await own_fleet.close()  # while their last writes can be confirmed


async def calls(server, name):
    found = re.search(rf"cmdstat_{name}:calls=(\d+)", await command(server, "INFO", "commandstats"))
    return int(found[1]) if found else 0


async def test_what_is_unconfirmed_is_neither_handed_out_nor_emitted(own_fleet, replica):
    budgets = '{"b": {"limits": {"requests": {"rate": 1, "per": "1h"}}}}'
    sidecars = [await own_fleet.start(name, redis_min_replicas=1, budgets=budgets) for name in "abcde"]
    acking, taking, leasing, spending, reading = sidecars
    await acking.subscribe()
    await acking.publish_many(2)
    held, emit = await acking.take(), {"emit": [{"type": "result.made", "id": "r"}]}
    await until_flushed(own_fleet)
    moves = []
    acking.daemon.kernel.gate.on_change.append(lambda: moves.append(acking.daemon.kernel.gate.reason))

    with frozen(replica):
        replies = await asyncio.gather(
            acking.settle("ack", held, emit),
            taking.post("/v1/subscriptions/work/next"),
            leasing.post("/v1/leases/l"),
            spending.post("/v1/budgets/b/take"),
        )
        for reply in replies:
            assert "SIDECAR_REDIS_MIN_REPLICAS" in reply.problem(503)
        # A repeat finds the ack done, without a write of its own.
        (await reading.settle("ack", held, emit)).problem(503)
        late = await own_fleet.start("late", ready=False, redis_min_replicas=1)
        await late.until_closed("Too few Redis replicas")
        await late.publish("other.accepted")
        assert await logged(acking, types="result.>") == []
        assert len(moves) == 1
        await until_doctor_says(own_fleet, "error It has 0 of the 1 replicas", redis_min_replicas=1)

    await back_in_service(*sidecars)
    (await insist(lambda: acking.settle("ack", held, emit))).ok()
    assert await logged(acking, types="result.>") == ["r"]
    again = await taking.take()
    assert (again["event"]["id"], again["attempt"]) == ("e1", 1)
    (await leasing.post("/v1/leases/l", {"wait": 10})).ok()
    (await spending.post("/v1/budgets/b/take", {"wait": 10})).ok()


async def test_ticks_do_not_wait_but_notice_that_the_replica_is_gone(own_fleet, replica):
    sidecar = await own_fleet.start(redis_min_replicas=1, tick="1h")
    ticker = sidecar.daemon.kernel.ticker
    await sidecar.daemon.kernel.background.finish_errands(10)
    await until_flushed(own_fleet)
    before = await calls(own_fleet.redis, "wait")
    for _ in range(20):
        await ticker.run_once()
    assert 0 < before <= await calls(own_fleet.redis, "wait") < before + 5

    idle = await own_fleet.start(redis_min_replicas=1, tick=0.2)
    replica.kill()
    await idle.until_closed("Too few Redis replicas")


async def test_without_the_setting_nothing_waits(own_fleet):
    sidecar = await own_fleet.start()
    await sidecar.subscribe()
    await sidecar.publish()
    await sidecar.ack(await sidecar.take())
    assert await calls(own_fleet.redis, "wait") == 0


async def test_a_user_that_may_not_wait_is_told_so(own_fleet):
    await command(own_fleet.redis, "ACL", "SETUSER", "default", "-wait")
    sidecar = await own_fleet.start(ready=False, redis_min_replicas=1)
    await sidecar.until_closed("Redis refused WAIT")
    assert "error It refuses WAIT" in await troubles(own_fleet, redis_min_replicas=1)


async def test_the_doctor_weighs_the_setting_against_the_replicas_and_writes_nothing(own_fleet, replica):
    assert "warning A failover can lose" in await troubles(own_fleet)
    assert "A failover can lose" not in await troubles(own_fleet, durability="journal")
    said = await troubles(own_fleet, redis_min_replicas=1)
    assert ("warning Each write waits for all" in said, "error" in said) == (True, False)
    assert await command(own_fleet.redis, "KEYS", "*") == []
    assert "error It is a replica" in await troubles(own_fleet, redis_url=replica.url)
