"""No crash and no loss of one backend opens an upgraded namespace to the release again."""

import asyncio
import json

import pytest

from sidecar.cli.local.servers import free_port
from tests.core.upgrades.steps import UPGRADED, assert_stays_closed, count, levels
from tests.harness import faults
from tests.harness.client import Client
from tests.harness.relay import Relay
from tests.harness.waiting import eventually


async def until_upgraded(fleet):
    async def is_upgraded():
        return await levels(fleet) == UPGRADED

    await eventually(is_upgraded)


async def test_another_sidecar_finishes_an_upgrade_that_was_cut_off_between_its_writes(fleet, current, released):
    async with Relay(fleet.nats) as relay:
        doomed = await current(nats_url=relay.url)
        relabelling = relay.trap(b"STREAM.UPDATE")
        call = asyncio.create_task(count(doomed))
        await relabelling.sprung()
        relay.block()
        (await call).problem(503)
        await doomed.stop()
    assert await levels(fleet) == [(2, ["counter"]), (1, [])]
    await assert_stays_closed(await released(ready=False))

    await current()

    assert await levels(fleet) == UPGRADED


async def test_a_rollback_of_redis_is_made_good_from_the_label(fleet, current, released):
    new = await current()
    await new.subscribe()
    await new.stop()
    before = await faults.back_up(fleet.redis)
    new = await current()
    (await count(new)).ok()

    await faults.restore(fleet.redis, before)
    await faults.back_in_service(new)
    await new.publish(id="e")
    assert ((await count(new)).ok(), await levels(fleet)) == (1, UPGRADED)

    await new.stop()
    await faults.restore(fleet.redis, before)
    await assert_stays_closed(await released(ready=False))
    await current()
    assert await levels(fleet) == UPGRADED


@pytest.mark.parametrize("backend", ["redis", "nats"])
@pytest.mark.parametrize("by", ["a running sidecar", "a new one"])
async def test_a_recovery_keeps_the_format_and_the_release_cannot_run_it(fleet, current, released, backend, by):
    new = await current()
    await new.subscribe()
    (await count(new)).ok()
    if by == "a new one":
        await new.stop()

    await faults.wipe(getattr(fleet, backend))
    old = await released(ready=False)
    await assert_stays_closed(old)
    if by == "a new one":
        new = await current(ready=False)
    await faults.recover(new)

    assert await levels(fleet) == UPGRADED
    await assert_stays_closed(old)
    await new.publish(id="e")
    assert await faults.remaining(new) == ["e"]
    assert (await count(new)).ok() == 1


async def test_new_settings_keep_the_label_and_a_tick_mends_one_that_was_overwritten(fleet, current):
    (await count(await current(tick=0.1))).ok()
    await current(log_retention="3d")
    assert await levels(fleet) == UPGRADED

    async with fleet.redis_client() as redis:
        epoch = (await redis.hget(fleet.key("meta"), "epoch")).decode()
    await faults.reconfigure_stream(fleet, "log", description=json.dumps({"epoch": epoch, "format": 1}))

    await until_upgraded(fleet)


async def test_of_sidecars_that_serve_only_the_ingress_the_current_one_opens(current, released):
    (await count(await current())).ok()

    async def probes_of(start):
        ops, ingress = (f"127.0.0.1:{free_port()}" for _ in range(2))
        await start(ready=False, redis_url="", listen="off", ingress_listen=ingress, ops_listen=ops)
        return Client(f"http://{ops}")

    new, old = await probes_of(current), await probes_of(released)
    async with new.session, old.session:
        await new.until_ready()
        await old.until_closed("format")
