"""Records that are too large for one message."""

import asyncio

from sidecar.cli.local.servers import NatsServer
from tests.core.journal.calls import assert_has_bulk, lose_redis, put_bulk
from tests.harness import faults
from tests.harness.relay import Relay
from tests.work.state.calls import put, value


def emits(count):
    return [{"type": "part.made", "id": f"p{it}", "data": f"part-{it:04};" * 50_000} for it in range(count)]


async def test_an_ack_of_16_mb_stands(own_fleet, patient):
    sidecar = await own_fleet.start(durability="journal")
    await sidecar.subscribe()
    await sidecar.publish()
    delivery = await sidecar.take()
    writes = [{"space": "s", "key": f"k{it}", "value": f"{it:05}" * 50_000} for it in range(24)]
    await sidecar.ack(delivery, state=writes, emit=emits(20))

    await lose_redis(own_fleet, sidecar)

    assert [it["key"] for it in writes if await value(sidecar, it["key"]) != it["value"]] == []
    assert (await sidecar.ack(delivery))["duplicate"]
    assert await faults.logged(sidecar, types="part.made") == [f"p{it}" for it in range(20)]


async def test_a_record_that_is_cut_between_its_pieces_has_no_effect(own_fleet):
    writes = [{"space": "s", "key": f"k{it}", "value": f"part-{it:04};" * 20_000} for it in range(5)]
    async with Relay(own_fleet.nats) as relay:
        process = await own_fleet.spawn(durability="journal", nats_url=relay.url)
        await process.subscribe()
        await process.publish()
        delivery = await process.take()
        await process.status()
        before = await faults.stream_state(own_fleet, "journal")
        trap = relay.trap(b"part-0004;")
        call = asyncio.create_task(process.settle("ack", delivery, {"state": writes}))
        await trap.sprung()
        process.kill()
        await asyncio.gather(call, return_exceptions=True)
    assert (await faults.stream_state(own_fleet, "journal")).bytes > before.bytes + 200_000
    await faults.flush_redis(own_fleet)

    sidecar = await own_fleet.start()
    assert await value(sidecar, "k0") is None
    assert not (await sidecar.ack(delivery, state=writes[1:]))["duplicate"]

    await lose_redis(own_fleet, sidecar)  # this rebuild passes over the cut record
    assert [await value(sidecar, it["key"]) for it in writes] == [None, *(it["value"] for it in writes[1:])]


async def test_pieces_fit_a_small_max_payload(own_fleet, binaries, tmp_path):
    with NatsServer(binaries, tmp_path / "small", options=["max_payload: 16384"]) as nats:
        sidecar = await own_fleet.start(durability="journal", nats_url=nats.url)
        await put_bulk(sidecar, 3)
        await asyncio.gather(*(put(sidecar, f"k{it}", "x" * 500) for it in range(100)))
        await lose_redis(own_fleet, sidecar)
        await assert_has_bulk(sidecar, 3)
        assert await put(sidecar, "next", 0) == 104
        await sidecar.stop()
