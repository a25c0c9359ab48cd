"""A released sidecar works beside one that drops the oldest data."""

from tests.harness.faults import flush_redis, recover, remaining, until_flushed
from tests.ops.audit.trails import chain, start_on, verdict
from tests.ops.stores.test_dropping import nearly_fill_the_trail, until_dropped


async def test_it_verifies_and_recovers_with_a_trail_whose_oldest_blocks_were_dropped(own_fleet, release):
    fleet = own_fleet
    await (await start_on(fleet, chain([[{"event": f"e{number}"}] for number in range(30)]))).stop()
    old = await fleet.spawn(tree=release.tree, audit_retention="400d")
    new = await fleet.start(tick=0.1, audit_when_full="drop_oldest")
    await nearly_fill_the_trail(fleet)
    await old.subscribe()
    await until_dropped(fleet, "audit")
    await until_flushed(fleet)
    await new.stop()
    found = await verdict(old)
    assert (found["ok"], found["first_seq"] > 1) == (True, True)

    await flush_redis(fleet)
    await recover(old)
    await old.publish(id="later")
    assert await remaining(old) == ["later"]
