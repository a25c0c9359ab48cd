"""Who notices that Redis has lost writes, and when nobody should."""

import pytest

from tests.core.ha.load import announcements, counted
from tests.harness.clusters import command
from tests.harness.faults import back_in_service, back_up, crash, flush_redis, recover, restore, until_flushed
from tests.harness.relay import Relay
from tests.harness.waiting import eventually


@pytest.fixture
async def fleet(own_fleet):
    return own_fleet


async def assert_announced(fleet, sidecar, count):
    async def are_there():
        return len(await announcements(sidecar)) >= count

    await eventually(are_there)
    await until_flushed(fleet)
    assert await command(fleet.redis, "ZSCORE", fleet.key("timers"), "rollback\n") is None
    assert len(await announcements(sidecar)) == len(await fleet.audit("store.rolled_back")) == count


async def test_each_loss_is_announced_once_and_a_clean_restart_never(fleet, sidecar, other, caplog):
    for losses in range(2):
        copy = await back_up(fleet.redis)
        await back_in_service(sidecar, other)
        await sidecar.publish()
        await other.publish()
        await assert_announced(fleet, sidecar, losses)

        await restore(fleet.redis, copy)
        copy.rename(copy.with_name(f"used-{losses}"))
        await back_in_service(sidecar, other)
        await assert_announced(fleet, sidecar, losses + 1)

    assert counted(sidecar, other) == caplog.text.count("Redis has lost writes") == 2
    loss = (await announcements(sidecar))[-1]["data"]
    assert loss["kept_until"] < loss["lost_at"]


async def test_a_witness_that_returns_late_is_not_fooled_by_newer_writes(fleet):
    async with Relay(fleet.redis) as to_redis, Relay(fleet.nats) as to_nats:
        witness = await fleet.start(redis_url=to_redis.url, nats_url=to_nats.url)
        copy = await back_up(fleet.redis)
        await back_in_service(witness)
        to_nats.block()  # so that the audit trail has no evidence
        await witness.until_closed("NATS")
        (await witness.post("/v1/leases/lost")).ok()
        to_redis.block()
        await restore(fleet.redis, copy)
        newcomer = await fleet.start()
        await newcomer.publish()
        await crash(fleet.redis)
        await back_in_service(newcomer)
        await assert_announced(fleet, newcomer, 0)

        to_redis.unblock()
        to_nats.unblock()
        await assert_announced(fleet, newcomer, 1)
        assert (await announcements(newcomer))[0]["data"]["evidence"] == "sidecar"
        await witness.stop()


async def test_with_no_witness_left_the_audit_trail_shows_it(fleet, sidecar):
    copy = await back_up(fleet.redis)
    await back_in_service(sidecar)
    (await sidecar.post("/v1/leases/lost")).ok()
    await until_flushed(fleet)
    await sidecar.stop()

    await restore(fleet.redis, copy)
    newcomer = await fleet.start()
    await assert_announced(fleet, newcomer, 1)
    assert (await announcements(newcomer))[0]["data"]["evidence"] == "audit"


async def test_a_recovery_is_not_a_rollback(fleet, sidecar, other):
    await other.publish()
    await until_flushed(fleet)
    await flush_redis(fleet)
    (await sidecar.get("/v1/subscriptions")).problem(503)
    await recover(sidecar, other)
    await crash(fleet.redis)
    await back_in_service(sidecar, other)
    await assert_announced(fleet, sidecar, 0)
