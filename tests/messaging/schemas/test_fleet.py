import asyncio

from tests.harness import faults
from tests.messaging.schemas.calls import ORDER, deafen, put, record, refused, register, send, service, stamps


async def test_a_schema_applies_at_once_at_other_sidecars_and_at_new_ones(fleet, sidecar, other):
    for number in range(10):
        await register(sidecar, type=f"t{number}")
        await refused(other, {}, type=f"t{number}")

    fresh = await fleet.start("fresh", ready=False)
    (await faults.insist(lambda: send(fresh, {}, type="t0"))).problem(422, "schema_violation")


async def test_a_lost_signal_refuses_nothing_that_a_new_version_allows(sidecar, other):
    await register(sidecar)
    await refused(other, {})
    deafen(other)

    await register(sidecar, ORDER, "1.1.0")
    (await send(other, {"n": 1}, schemaversion="1.1.0")).ok(202)
    await register(sidecar, record(n="integer"), "1.2.0")
    (await send(other, {})).ok(202)
    await register(sidecar, type="webhook.acme")

    assert await service(other).misfit("webhook.acme", b"{}")
    assert await stamps(other) == ["1.1.0", "1.2.0"]


async def test_the_next_signal_makes_up_for_a_lost_one(sidecar, other):
    await other.publish()
    listen = deafen(other)
    await register(sidecar, type="missed")
    listen()
    await register(sidecar, type="heard")

    await refused(other, {}, type="missed")


async def test_a_tick_makes_up_for_a_lost_signal(fleet, sidecar):
    deaf = await fleet.start("deaf", tick=0.1)
    await deaf.publish()
    deafen(deaf)
    await register(sidecar)

    (await faults.insist(lambda: send(deaf, {}), despite=(202,))).problem(422, "schema_violation")


async def test_schemas_apply_while_redis_is_away_and_survive_its_loss(own_fleet):
    sidecar = await own_fleet.start("first")
    registered = await register(sidecar)
    own_fleet.redis.kill()
    await sidecar.until_closed()
    late = await own_fleet.start("late", ready=False)

    for it in (sidecar, late):
        (await faults.insist(lambda it=it: send(it, {}))).problem(422, "schema_violation")
        (await send(it, {"n": 1})).ok(202)
        assert await service(it).misfit("job.ready", b"{}")
    (await put(sidecar, version="1.1.0")).problem(503, "backend_unavailable")

    await faults.wipe(own_fleet.redis)
    await asyncio.gather(sidecar.until_closed("sidecar recover"), late.until_closed("sidecar recover"))
    await refused(sidecar, {})
    report = await faults.recover(sidecar, late)

    assert "schemas (1)" in " ".join(report["kept"])
    assert (await late.get("/v1/schemas/job.ready/1.0.0")).ok() == registered | {"schema": ORDER}
    (await put(late, record(), "1.1.0")).problem(409, "schema_incompatible")
    await refused(late, {})
    assert await stamps(late) == ["1.0.0"] * 2
