"""The journal waits for a released sidecar, which could not keep it, and keeps that out afterwards."""

from tests.core.journal.calls import durability, until_in_force
from tests.harness import faults
from tests.harness.waiting import eventually
from tests.work.state.calls import path, put, value


async def test_the_migration_waits_for_a_release_which_then_stays_closed(own_fleet, release):
    released = await own_fleet.spawn("old-timer", tree=release.tree, tick=0.2)
    await released.publish()
    current = await own_fleet.start(durability="journal", tick=0.2)

    assert "old-timer" in await eventually(lambda: current.daemon.kernel.durability.waiting)
    assert [it["agent"] for it in (await current.get("/v1/namespace")).ok()["waiting_for"]] == ["old-timer"]
    await put(released, "k", 1)
    assert await durability(current) == "redis"

    released.terminate()
    assert await released.exit_code() == 0
    await until_in_force(current)
    released.launch()
    await released.until_closed("format")
    await current.stop()

    await faults.flush_redis(own_fleet)
    for call in (released.put(path("k"), {"value": 2}), released.post("/v1/recovery")):
        assert "format" in (await call).problem(503)
    assert await value(await own_fleet.start(), "k") == 1
    (await released.put(path("k"), {"value": 2})).problem(503)
