"""Redis loses its last writes, or everything."""

import pytest

from tests.harness.faults import back_in_service, back_up, flush_redis, frozen, insist, recover, restore, start
from tests.work.state.calls import configure, local, next_event, path, put, until_value, value


@pytest.mark.parametrize("seen_by", ["a write", "a read", "a listing"])
async def test_a_sidecar_that_follows_nothing_does_not_reuse_a_revision_that_it_saw(own_fleet, seen_by):
    sidecar = await own_fleet.start()
    await put(sidecar, "kept", 1)
    copy = await back_up(own_fleet.redis)
    await back_in_service(sidecar)
    writer = sidecar if seen_by == "a write" else await own_fleet.spawn()
    lost = await put(writer, "k", "lost")
    if writer is not sidecar:
        writer.kill()
        (await sidecar.get(path("k") if seen_by == "a read" else "/v1/state/s")).ok()

    await restore(own_fleet.redis, copy)

    assert (await insist(lambda: sidecar.put(path("k"), {"value": "new"}))).ok()["revision"] > lost
    (await sidecar.put(path("k"), {"value": "blind", "if_revision": lost})).problem(412)
    (await sidecar.get("/v1/watch/s", after=lost)).problem(410, "history_gone")


async def test_a_restart_that_loses_nothing_skips_no_revision(own_fleet):
    sidecar = await own_fleet.start()
    await put(sidecar, "k", 1)

    await back_up(own_fleet.redis)
    await back_in_service(sidecar)

    assert await put(sidecar, "k", 2) == 2


@pytest.mark.parametrize("mode", ["pull", "push"])
async def test_a_rollback_is_noticed_while_nats_is_down(own_fleet, mode):
    sidecar = await own_fleet.start(spaces__s__mode=mode, spaces__s__max_staleness="1h")
    await put(sidecar, "k", "kept")
    copy = await back_up(own_fleet.redis)
    await back_in_service(sidecar)
    lost = await put(sidecar, "k", "lost")
    await value(sidecar, "k")
    own_fleet.nats.kill()
    await sidecar.until_closed("NATS")

    await restore(own_fleet.redis, copy)

    assert (await insist(lambda: sidecar.put(path("other"), {"value": 1}))).ok()["revision"] > lost
    assert await value(sidecar, "k") == "kept"
    await start(own_fleet.nats)


async def test_after_a_rollback_mirrors_and_watchers_start_afresh_although_revisions_were_reused(own_fleet):
    writer = await own_fleet.spawn(spaces__s__mode="push", spaces__s__max_staleness="1h")
    reader = await own_fleet.spawn()
    await put(writer, "kept", 1)
    copy = await back_up(own_fleet.redis)
    await back_in_service(writer, reader)
    async with reader.stream("/v1/watch/s") as stream:
        await next_event(stream, "snapshot")
        lost = await put(writer, "lost", 2)
        await next_event(stream)
        await until_value(reader, "lost", 2)

        with frozen(reader.process):
            writer.kill()
            await restore(own_fleet.redis, copy)
            writer = await own_fleet.start()  # it has not seen what was lost
            assert [await put(writer, "new", number) for number in (3, 4)] == [lost, lost + 1]

        snapshot = await next_event(stream, "snapshot")

    assert {it["key"]: it["value"] for it in snapshot["items"]} == {"kept": 1, "new": 4}
    await until_value(reader, "lost", None)
    (await reader.get("/v1/watch/s", after=lost)).problem(410, "history_gone")
    assert (await local(reader))["divergences"] >= 1


async def test_after_redis_is_lost_a_space_is_empty_and_keeps_its_settings(own_fleet):
    sidecar = await own_fleet.start(tick=0.3)
    await configure(sidecar, mode="push", max_staleness="1h")
    await put(sidecar, "k", 1)
    await value(sidecar, "k")

    await flush_redis(own_fleet)
    await recover(sidecar)

    await until_value(sidecar, "k", None)
    assert (await sidecar.get("/v1/spaces/s")).ok()["mode"] == "push"
    assert await put(sidecar, "k", 2) > 1
