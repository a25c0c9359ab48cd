"""Starting without backends, at the same time as others, and on backends that will not do."""

import asyncio
import json

import pytest

from sidecar.core.logins import Login
from sidecar.core.nats.link import NatsLink
from sidecar.core.tasks.background import Background
from tests.harness.faults import configure_redis, crash, reconfigure_stream, start, unavailable


async def hand_over(producer, consumer):
    await consumer.subscribe()
    await producer.publish(id="proof")
    assert await consumer.work_off() == ["proof"]


@pytest.mark.parametrize("first, second", [("nats", "redis"), ("redis", "nats")])
async def test_a_sidecar_waits_for_backends_that_are_absent_at_its_start(fleet, first, second):
    fleet.nats.kill()
    fleet.redis.kill()
    sidecar = await fleet.start(ready=False)

    async def assert_alive_but_not_started():
        (await sidecar.get("/livez")).ok()
        assert [(await sidecar.get(probe)).status for probe in ("/startupz", "/readyz")] == [503, 503]
        await unavailable(sidecar.post("/v1/events", {"type": "job.ready"}))
        await unavailable(sidecar.post("/v1/subscriptions/work/next", wait=30))

    await assert_alive_but_not_started()
    await start(getattr(fleet, first))
    await sidecar.until_closed({"nats": "NATS", "redis": "Redis"}[second])
    await assert_alive_but_not_started()

    await start(getattr(fleet, second))
    await sidecar.until_ready()
    (await sidecar.get("/startupz")).ok()
    await hand_over(sidecar, sidecar)


async def test_a_stop_at_any_moment_of_connecting_to_an_absent_nats_does_not_hang(fleet):
    fleet.nats.kill()

    async def connect_and_stop(turns):
        background = Background()
        async with background.running():
            background.loop(NatsLink(Login(fleet.nats.url), "test", "inbox").run())
            for _ in range(turns):
                await asyncio.sleep(0)

    stops = [asyncio.create_task(connect_and_stop(turns)) for turns in range(20)]
    _, hanging = await asyncio.wait(stops, timeout=15)
    assert not hanging


async def test_many_first_starts_at_once_agree_and_see_no_loss(fleet, caplog):
    sidecars = await asyncio.gather(*(fleet.start(f"agent-{number}") for number in range(8)))

    await hand_over(sidecars[0], sidecars[-1])
    assert [record.reason for record in caplog.records if "recover" in getattr(record, "reason", "")] == []


def trap_first_start(wires, fleet, step):
    if step.startswith("before"):
        return wires.trap(step)
    return wires.nats.trap(f"STREAM.CREATE.{fleet.namespace.stream(step)}".encode())


@pytest.mark.parametrize("step", ["copies", "log", "before open_namespace"])
async def test_a_first_start_that_is_killed_halfway_is_finished_by_the_next(fleet, wires, step):
    trap = trap_first_start(wires, fleet, step)
    doomed = await fleet.spawn(ready=False, **wires.urls)
    await trap.sprung()
    doomed.kill()

    sidecar = await fleet.start()
    await hand_over(sidecar, sidecar)


@pytest.mark.parametrize("step", ["before create_namespace", "audit", "log", "before open_namespace"])
async def test_a_first_start_that_is_overtaken_joins_the_other(fleet, wires, step):
    trap = trap_first_start(wires, fleet, step)
    slow = await fleet.start(ready=False, **wires.urls)
    await trap.sprung()
    quick = await fleet.start()
    await quick.subscribe()
    await quick.publish(id="early")

    trap.release()
    await slow.until_ready()
    assert await slow.work_off() == ["early"]


async def test_a_redis_that_may_evict_is_refused_until_it_is_set_right(fleet):
    await configure_redis(fleet, "maxmemory-policy", "allkeys-lru")
    sidecar = await fleet.start(ready=False, tick=0.2)

    await sidecar.until_closed("noeviction")
    assert "noeviction" in await unavailable(sidecar.put("/v1/subscriptions/work"))
    assert "noeviction" in await unavailable(sidecar.post("/v1/events", {"type": "job.ready"}))

    await configure_redis(fleet, "maxmemory-policy", "noeviction")
    await sidecar.until_ready()
    await hand_over(sidecar, sidecar)


async def test_a_redis_that_turns_to_evicting_stops_dispatch_but_not_publishing(fleet, sidecar):
    await sidecar.subscribe()
    await configure_redis(fleet, "maxmemory-policy", "volatile-lru")
    await sidecar.until_closed("volatile-lru")
    await sidecar.publish(id="a")
    await unavailable(sidecar.post("/v1/subscriptions/work/next"))

    await crash(fleet.nats)
    latecomer = await fleet.start(ready=False)
    await latecomer.until_closed("volatile-lru")
    await latecomer.publish(id="b")

    await configure_redis(fleet, "maxmemory-policy", "noeviction")
    await sidecar.until_status(backlog=2)


@pytest.mark.parametrize("backend", ["nats", "redis"])
async def test_a_namespace_in_another_format_is_left_alone(fleet, sidecar, backend):
    async with fleet.redis_client() as redis:
        if backend == "redis":
            await redis.hset(fleet.key("meta"), "format", 3)
        else:
            epoch = (await redis.hget(fleet.key("meta"), "epoch")).decode()
            await reconfigure_stream(fleet, "log", description=json.dumps({"epoch": epoch, "format": 3}))

    for refusing in (sidecar, await fleet.start(ready=False)):
        assert "sidecar recover" not in await refusing.until_closed("format")
        assert "format" in await unavailable(refusing.post("/v1/events", {"type": "job.ready"}))
        assert "format" in await unavailable(refusing.put("/v1/subscriptions/work"))
        assert "format" in await unavailable(refusing.post("/v1/recovery"))
