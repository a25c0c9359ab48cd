"""From `redis` durability to the journal and back, while agents work."""

import asyncio
import itertools
from contextlib import asynccontextmanager

import pytest

from sidecar.cli.local.servers import NatsServer
from tests.core.journal.calls import durability, lose_redis, rebuilds, status, until_in_force
from tests.harness import faults
from tests.harness.clusters import command
from tests.harness.waiting import eventually
from tests.work.state.calls import put, value


@asynccontextmanager
async def working(*sidecars):
    """Agents that repeat no call, so that one failure fails the test. Gives the list of their acks."""
    acked, is_ending, numbers = [], asyncio.Event(), itertools.count()
    await sidecars[0].subscribe()

    async def work(sidecar):
        while not is_ending.is_set():
            await sidecar.publish(id=f"e{next(numbers)}")
            delivery = await sidecar.take()
            await sidecar.ack(delivery, state=[{"space": "s", "key": "done", "incr": {"n": 1}}])
            acked.append(delivery["event"]["id"])

    async def progress():
        enough = len(acked) + 20
        await eventually(lambda: len(acked) >= enough)

    async with asyncio.TaskGroup() as group:
        for sidecar in sidecars * 2:
            group.create_task(work(sidecar))
        await progress()
        yield acked
        await progress()
        is_ending.set()
    assert len(set(acked)) == len(acked) == next(numbers)


async def assert_stands(fleet, sidecars, acked):
    await lose_redis(fleet, *sidecars)
    assert await value(sidecars[0], "done") == {"n": len(acked)}
    assert await faults.remaining(sidecars[0]) == []


async def test_a_live_namespace_is_migrated_with_no_failed_call(own_fleet):
    sidecars = [await own_fleet.start(f"a{it}", tick=0.2) for it in range(2)]
    async with working(*sidecars) as acked:
        await asyncio.gather(*(own_fleet.start(f"new{it}", durability="journal") for it in range(2)))
        await until_in_force(sidecars[0])
    await assert_stands(own_fleet, sidecars, acked)


async def test_a_live_namespace_goes_back_and_forth_again_with_no_failed_call(own_fleet):
    sidecars = [await own_fleet.start(f"a{it}", tick=0.2, durability="journal") for it in range(2)]
    async with working(*sidecars) as acked:
        for _ in range(3):
            assert await sidecars[0].daemon.kernel.durability.go_back()
            assert [await durability(it) for it in sidecars] == ["redis"] * 2
            async with own_fleet.jetstream() as jetstream:
                assert own_fleet.namespace.stream("journal") not in [
                    it.config.name for it in await jetstream.streams_info()
                ]
            restarted = await own_fleet.start("restarted", durability="journal")
            await until_in_force(restarted)
    await assert_stands(own_fleet, sidecars, acked)


async def test_after_going_back_nats_may_be_away_and_a_lost_redis_takes_a_recovery(own_fleet):
    sidecar = await own_fleet.start(tick=0.1, durability="journal")
    await sidecar.daemon.kernel.durability.go_back()
    own_fleet.nats.kill()
    await sidecar.until_closed("NATS")
    (await sidecar.post("/v1/leases/l")).ok()
    await faults.start(own_fleet.nats)
    await faults.back_in_service(sidecar)

    await faults.flush_redis(own_fleet)
    await faults.recover(sidecar)
    assert await durability(sidecar) == "redis"


async def test_each_of_many_first_starts_has_the_journal_when_it_is_ready(fleet):
    async def start(number):
        sidecar = await fleet.start(f"a{number}", durability="journal", ready=False)
        await eventually(lambda: sidecar.daemon.kernel.gate.reason is None, 30, interval=0)
        assert (await status(sidecar)).base
        return sidecar

    sidecars = await asyncio.gather(*map(start, range(8)))
    assert [await put(sidecar, "k", 0) for sidecar in sidecars] == list(range(1, 9))
    assert await rebuilds(sidecars[0]) == []


async def test_redis_on_a_journalled_namespace_is_ignored_with_a_warning(fleet, caplog):
    await fleet.start(durability="journal")
    assert await durability(await fleet.start("second", durability="redis")) == "journal"
    assert caplog.text.count("Ignoring SIDECAR_DURABILITY") == 1


async def assert_waits_harmlessly(sidecar, right):
    kernel, changes = sidecar.daemon.kernel, []
    kernel.nats.on_change.append(lambda: changes.append(kernel.nats.fault))
    assert right in await eventually(lambda: kernel.durability.waiting)
    await put(sidecar, "k", 1)
    view = (await sidecar.get("/v1/namespace")).ok()
    assert (view["format"], view["durability"], changes) == (1, "redis", [])


@pytest.mark.parametrize("right", ["SCAN", "INFO"])
async def test_a_missing_redis_right_is_named_and_the_migration_waits_for_it(own_fleet, right):
    await (await own_fleet.start()).publish()
    await command(own_fleet.redis, "ACL", "SETUSER", "default", f"-{right}")
    sidecar = await own_fleet.start(durability="journal", tick=0.2)

    await assert_waits_harmlessly(sidecar, right)

    await command(own_fleet.redis, "ACL", "SETUSER", "default", f"+{right}")
    await until_in_force(sidecar)


@pytest.mark.parametrize("verb", ["STREAM.INFO", "STREAM.MSG.GET"])
async def test_a_missing_nats_right_is_named_and_the_namespace_works_on(own_fleet, binaries, tmp_path, verb):
    subject = f"$JS.API.{verb}.{own_fleet.namespace.stream('journal')}"
    user = f'{{ user: u, password: p, permissions: {{ publish: {{ deny: ["{subject}"] }} }} }}'
    with NatsServer(binaries, tmp_path / "guarded", options=[f"authorization {{ users: [{user}] }}"]) as nats:
        login = {"nats_url": nats.url, "nats_user": "u", "nats_password": "p"}
        first = await own_fleet.start(**login)
        await first.publish()
        await first.stop()
        sidecar = await own_fleet.start(durability="journal", **login)

        await assert_waits_harmlessly(sidecar, subject)
        await sidecar.stop()
