"""Two Redis servers take writes for one namespace. One is shut out of the journal, and stays so."""

import asyncio

import pytest

from sidecar.cli.local.ports import HOST
from sidecar.cli.local.servers import NatsServer, RedisServer
from sidecar.core import timing
from tests.core.journal.calls import insist_on_put, markers, rollbacks
from tests.harness import faults
from tests.harness.clusters import command, is_in_sync
from tests.harness.relay import Relay
from tests.harness.waiting import eventually
from tests.work.state.calls import path, put, value

SHUT_OUT = "Another Redis server is serving this namespace"


@pytest.fixture
def second_redis(binaries, tmp_path, monkeypatch):
    monkeypatch.setattr(timing, "RIVAL_RECONNECT_SECONDS", 0)
    monkeypatch.setattr(timing, "RIVAL_SECONDS", 3)  # or a late answer would start a turn
    with RedisServer(binaries, tmp_path / "second") as server:
        yield server


async def assert_no_turns(fleet, serving, shut_out, relay):
    await shut_out.until_closed(SHUT_OUT)
    before, connections = await markers(fleet), relay.accepted
    while relay.accepted < connections + 3:  # each check that finds it shut out reconnects
        await put(serving, "busy", 0)
        (await shut_out.put(path("refused"), {"value": 0})).problem(503)
        await asyncio.sleep(0.02)
    assert await markers(fleet) == before


async def test_an_old_primary_that_lives_on_acknowledges_nothing_more(own_fleet, second_redis):
    await faults.configure_redis(own_fleet, "repl-diskless-sync-delay", 0)
    await command(second_redis, "REPLICAOF", HOST, own_fleet.redis.port)
    await eventually(lambda: is_in_sync(second_redis))
    async with Relay(own_fleet.redis) as relay:
        old = await own_fleet.start("old", durability="journal", redis_url=relay.url, tick="1h")
        await put(old, "early", 1)
        await eventually(lambda: is_in_sync(second_redis))
        await command(second_redis, "REPLICAOF", "NO", "ONE")
        revision = await put(old, "late", 2)

        new = await own_fleet.start("new", redis_url=second_redis.url)
        assert await put(new, "after", 3) == revision + 1
        (await old.put(path("unanswered"), {"value": 4})).problem(503)
        await assert_no_turns(own_fleet, new, old, relay)
        assert [await value(new, it) for it in ("early", "late", "unanswered")] == [1, 2, None]

        await new.stop()
        await faults.back_in_service(old)
        assert [await value(old, it) for it in ("late", "after", "unanswered", "refused")] == [2, 3, None, None]
        assert await rollbacks(old) == []
        await old.stop()


async def test_an_empty_redis_at_a_wrong_url_does_not_take_the_namespace_over(own_fleet, second_redis):
    right = await own_fleet.start("right", durability="journal")
    async with Relay(second_redis) as relay:
        wrong = await own_fleet.start("wrong", ready=False, durability="journal", redis_url=relay.url)
        await assert_no_turns(own_fleet, right, wrong, relay)
        assert await command(second_redis, "DBSIZE") == 0
        await wrong.stop()


async def test_a_redis_with_another_namespace_of_the_same_name_is_not_wiped(
    own_fleet, second_redis, binaries, tmp_path
):
    await (await own_fleet.start(durability="journal")).stop()
    with NatsServer(binaries, tmp_path / "other") as nats:
        owner = await own_fleet.start("owner", nats_url=nats.url, redis_url=second_redis.url)
        await put(owner, "k", 1)

        mixed_up = await own_fleet.start("mixed-up", ready=False, redis_url=second_redis.url)
        await mixed_up.until_closed("another namespace of this name")
        (await mixed_up.post("/v1/recovery")).problem(503)

        assert await value(owner, "k") == 1
        assert await insist_on_put(owner, "k", 2) == 2
        await asyncio.gather(owner.stop(), mixed_up.stop())
