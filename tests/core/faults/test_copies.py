"""The copies in JetStream follow Redis when it loses its last writes, for the sake of a later recovery."""

import pytest

from sidecar.core.log import copies
from tests.harness.faults import (
    back_in_service,
    back_up,
    cut_power,
    flush_redis,
    recover,
    remaining,
    restore,
    until_flushed,
)
from tests.messaging.budgets.calls import define
from tests.messaging.schemas.calls import register


async def kill_a_delivery(fleet, sidecar, id):
    await sidecar.publish("doomed", id=id)
    await sidecar.nack(await sidecar.take("mortal"))
    await until_flushed(fleet)


async def records(fleet):
    async with fleet.redis_client() as redis:
        found = {
            kind: await redis.hgetall(fleet.key(f"records:{kind}")) for kind in ("budget", "schema", "space", "dead")
        }
        return found | {"subscription": sorted(await redis.hkeys(fleet.key("records:subscription")))}


@pytest.mark.parametrize("survives", [True, False])
async def test_a_recovery_brings_back_what_redis_had_after_its_rollback(fleet, survives, monkeypatch):
    monkeypatch.setattr(copies, "_COMPARED_AT_ONCE", 2)
    sidecar = await (fleet.start if survives else fleet.spawn)(tick=0.2)
    await sidecar.subscribe(types=["x", "y"])
    await sidecar.subscribe("deleted", ["z"])
    await sidecar.subscribe("mortal", ["doomed"], max_attempts=1)
    for name in ("changed", "deleted", "kept"):
        await define(sidecar, name, tokens=1)
    (await sidecar.put("/v1/spaces/changed", {"history": 5})).ok()
    await kill_a_delivery(fleet, sidecar, "dropped")
    kept = await records(fleet)
    copy = await back_up(fleet.redis)
    await back_in_service(sidecar)
    await until_flushed(fleet)

    await sidecar.subscribe(types=["x"])
    await sidecar.subscribe("created", ["z"])
    for name in ("changed", "created"):
        await define(sidecar, name, tokens=2)
        (await sidecar.put(f"/v1/spaces/{name}", {"history": 6})).ok()
    await register(sidecar)
    (letter,) = await sidecar.dead()
    for path in ("subscriptions/deleted", "budgets/deleted", f"dead/{letter['id']}"):
        (await sidecar.delete(f"/v1/{path}")).ok()
    await kill_a_delivery(fleet, sidecar, "revived")

    if survives:
        await restore(fleet.redis, copy)
        await back_in_service(sidecar)
    else:
        sidecar = await cut_power(fleet, copy, sidecar)
    await sidecar.publish("y", id="accepted")
    await until_flushed(fleet)
    await flush_redis(fleet)
    await recover(sidecar)

    assert await records(fleet) == kept
    assert await remaining(sidecar) == ["accepted"]
    assert await remaining(sidecar, "mortal") == ["revived"]
