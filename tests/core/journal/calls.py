"""Shorthands for tests of the journal."""

from tests.harness import faults
from tests.harness.waiting import eventually
from tests.work.state.calls import path, put, value


async def durability(sidecar):
    return (await faults.insist(lambda: sidecar.get("/v1/namespace"))).ok()["durability"]


async def until_in_force(sidecar):
    async def is_in_force():
        return await durability(sidecar) == "journal"

    await eventually(is_in_force, 30)


async def status(sidecar):
    """Redis hears of the last append at the end of the next batch, which may be that of the first read."""
    await sidecar.daemon.kernel.journal.status()
    return await sidecar.daemon.kernel.journal.status()


async def until_started_afresh(sidecar, before):
    async def has_a_snapshot():
        now = await status(sidecar)
        return now.generation > before.generation and now.base

    await eventually(has_a_snapshot, 30)


async def rebuilds(sidecar):
    return [event["data"] for event in await sidecar.events(types="sidecar.store.rebuilt")]


async def rollbacks(sidecar):
    return await sidecar.events(types="sidecar.store.rolled_back")


async def lose_redis(fleet, *sidecars):
    await faults.flush_redis(fleet)
    await faults.back_in_service(*sidecars)


async def insist_on_put(sidecar, key, written):
    return (await faults.insist(lambda: sidecar.put(path(key), {"value": written}))).ok()["revision"]


def bulk(number):
    """100 kB, any stretch of which tells a relay's trap the number."""
    return f"bulk-{number:04};" * 10_000


async def put_bulk(sidecar, count):
    for number in range(count):
        await put(sidecar, f"bulk-{number}", bulk(number))


async def assert_has_bulk(sidecar, count):
    assert [it for it in range(count) if await value(sidecar, f"bulk-{it}") != bulk(it)] == []


async def delete_stream(fleet, role="journal"):
    async with fleet.jetstream() as jetstream:
        await jetstream.delete_stream(fleet.namespace.stream(role))


async def markers(fleet):
    """How often a Redis has shut the others out."""
    subject = fleet.namespace.subject("journal.markers")
    async with fleet.jetstream() as jetstream:
        info = await jetstream.stream_info(fleet.namespace.stream("journal"), subjects_filter=subject)
    return (info.state.subjects or {}).get(subject, 0)


async def kill_amid_a_rebuild(fleet, relay, in_snapshot=False):
    """Leaves Redis with a part of `put_bulk(20)`, which is in the snapshot or after it. Returns what /readyz said."""
    writer = await fleet.start(durability="redis" if in_snapshot else "journal")
    await writer.subscribe()
    await put_bulk(writer, 20)
    await writer.stop()
    process = await fleet.spawn(durability="journal", redis_url=relay.url)
    await until_in_force(process)
    trap = relay.trap(b"bulk-0010;")
    await faults.flush_redis(fleet)
    await process.get(path("bulk-0"))
    await trap.sprung()
    reason = await process.until_closed()
    await process.publish(id="meanwhile")
    process.kill()
    relay.cut()
    return reason
