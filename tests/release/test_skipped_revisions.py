"""A release goes on with a space whose revisions have skipped, although it cannot read its history across the gap."""

from tests.work.state.calls import configure, put, value
from tests.work.state.test_rollbacks import doubt, watched


async def test_both_write_watch_and_trim_a_space_after_a_skip(own_fleet, release):
    current = await own_fleet.start()
    await configure(current, history=4)
    revisions = [await put(current, key, 0) for key in "aab"]
    await doubt(own_fleet, current)
    revisions.append(await put(current, "k", 0))
    released = await own_fleet.spawn(tree=release.tree)

    revisions.append(await put(released, "k", 1, if_revision=revisions[-1]))
    assert await watched(current, 1) == revisions[1:]
    assert await watched(released, revisions[-2]) == revisions[-1:] == [revisions[-2] + 1]
    (await released.get("/v1/watch/s", after=1)).problem(410, "history_gone")

    revisions += [await put(writer, "k", 2) for writer in [released] * 5 + [current]]
    for sidecar in (released, current):
        assert await watched(sidecar, revisions[-5]) == revisions[-4:]
        assert await value(sidecar, "a") == 0
    async with own_fleet.redis_client() as redis:
        assert await redis.hlen(own_fleet.key("versions:s")) == 2 + 5
