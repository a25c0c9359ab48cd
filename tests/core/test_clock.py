"""`Fleet.advance`, which other tests rely on."""

import asyncio
import time


async def test_a_delay_of_days_ends_when_the_clock_reaches_it_and_no_sooner(fleet, sidecar):
    await sidecar.subscribe()
    await sidecar.publish()
    first = await sidecar.take()
    await sidecar.nack(first, delay="3d")

    await fleet.advance("2d23h")
    assert await sidecar.next() == []
    taking = asyncio.create_task(sidecar.take())
    await fleet.advance("1h")

    assert (await taking)["fence"] - first["fence"] >= 3 * 86400 * 10**6


async def test_a_sidecar_in_another_process_acts_on_what_has_become_due(fleet):
    sidecar = await fleet.spawn(tick="1h")
    await sidecar.subscribe()
    await sidecar.publish(notbefore="1d")
    await sidecar.until_status(backlog=1)
    taking = asyncio.create_task(sidecar.take(wait=50))
    assert await sidecar.next(wait=0.1) == []

    await fleet.advance("1d1s")

    async with asyncio.timeout(15):  # at the end of its wait, the call would find the event by itself
        await taking


async def test_keys_expire_by_the_moved_clock_whether_they_were_set_before_or_after_it_moved(fleet, sidecar):
    async def acquire(name):
        return (await sidecar.post(f"/v1/leases/{name}", {"ttl": "1s"}, headers={"Idempotency-Key": name})).ok()

    for name in ("before", "after"):
        grant = await acquire(name)
        await fleet.advance("14m")
        assert await acquire(name) == grant
        await fleet.advance("1m")
        assert (await acquire(name))["fence"] > grant["fence"]


async def test_the_kernel_follows_its_own_namespaces_clock_alone(own_fleet):
    fleet = own_fleet
    sidecar, elsewhere = await fleet.start(), await fleet.start(namespace="elsewhere")

    await fleet.advance("10d")

    await elsewhere.subscribe()
    assert round((await fleet.now() - time.time()) / 86400) == 10
    assert round((sidecar.daemon.kernel.now() - time.time()) / 86400) == 10
    assert round((elsewhere.daemon.kernel.now() - time.time()) / 86400) == 0
