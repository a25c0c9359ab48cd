"""Purging keys, removing spaces and `history_age`."""

import asyncio
import json

import pytest

from sidecar.work.state import store
from sidecar.work.state.models import Write
from tests.harness.faults import configure_redis, flush_redis, insist, recover, until_flushed
from tests.harness.waiting import eventually
from tests.work.state.calls import (
    configure,
    count_scripts,
    drop_pushes,
    local,
    next_event,
    patch,
    path,
    put,
    until_value,
    value,
    write_many,
)


def purge(sidecar, key, **query):
    return sidecar.call("DELETE", path(key), purge="true", **query)


async def keys_of(fleet, space="s"):
    async with fleet.redis_client() as redis:
        return await redis.keys(fleet.key(f"*:{space}"))


async def until_no_keys(fleet, space="s"):
    async def has_none():
        return not await keys_of(fleet, space)

    await eventually(has_none)


async def stored_values(fleet):
    async with fleet.redis_client() as redis:
        return sorted(await redis.hvals(fleet.key("values:s")) + await redis.hvals(fleet.key("patches:s")))


async def history(sidecar, key):
    return [it["revision"] for it in (await sidecar.get(path(key) + "/history")).ok()["changes"]]


async def test_a_purge_removes_one_keys_values_and_watches_go_on(fleet, sidecar):
    await configure(sidecar, history=4)
    await put(sidecar, "k", "older than the history")
    await put(sidecar, "kept", 1)
    await put(sidecar, "k", {"secret": 1})
    await patch(sidecar, "k", incr={"secret": 1})

    (await purge(sidecar, "k", if_revision=3)).problem(412)
    assert (await purge(sidecar, "k", if_revision=4)).ok() == {"revision": 5}

    assert await stored_values(fleet) == [b"1"]
    assert (await history(sidecar, "k"), await value(sidecar, "k", at=3)) == ([], None)
    changes = (await sidecar.get("/v1/watch/s", after=1)).ok()["changes"]
    assert [(it["value"], it["deleted"], it.get("purged")) for it in changes] == [
        (1, False, None),
        (None, True, True),
        (None, True, True),
        (None, True, None),
    ]
    (await purge(sidecar, "k")).problem(404)
    assert [await put(sidecar, "k", number) for number in range(5)] == [6, 7, 8, 9, 10]
    assert await history(sidecar, "k") == [10, 9, 8, 7, 6]
    await until_flushed(fleet)
    assert [(it["key"], it["revision"]) for it in await fleet.audit("state.purged")] == [("k", 5)]


async def test_a_key_that_is_deleted_already_can_be_purged(fleet, sidecar):
    await put(sidecar, "k", 1)
    (await sidecar.delete(path("k"))).ok()

    assert (await purge(sidecar, "k")).ok() == {"revision": 2}
    assert await stored_values(fleet) == []


async def test_a_long_purge_takes_several_scripts(fleet, sidecar):
    await write_many(sidecar, ["k"] * 450)
    scripts = count_scripts(sidecar)

    (await purge(sidecar, "k")).ok()

    assert (scripts["purge_key"], await stored_values(fleet)) == (3, [])


async def test_a_purge_whose_sidecar_is_gone_is_finished_and_spares_later_writes(fleet, sidecar, other):
    await write_many(sidecar, ["k"] * 450)
    await sidecar.daemon.kernel.scripts.call(store.DELETE, Write("s", "k", purge=True))
    await sidecar.stop()
    later = await put(other, "k", "later")

    await fleet.advance(2)

    async def is_purged():
        return await history(other, "k") == [later]

    await eventually(is_purged)
    assert await stored_values(fleet) == [b'"later"']


async def test_a_removed_space_leaves_no_keys_and_reuses_no_revision(fleet, sidecar):
    await configure(sidecar, announce=True, history_age="1h")
    stale = await put(sidecar, "k", "old", ttl="1h")
    await patch(sidecar, "p", incr={"n": 1})
    page = (await sidecar.get("/v1/state/s", limit=1)).ok()

    assert (await sidecar.delete("/v1/spaces/s")).ok() == {"deleted": True, "revision": 3}

    assert await keys_of(fleet) == []
    (await sidecar.delete("/v1/spaces/s")).problem(404)
    (await sidecar.get("/v1/state/s", cursor=page["cursor"])).problem(410, "history_gone")
    assert (await sidecar.get("/v1/spaces", all="true")).ok()["spaces"] == []
    assert (await sidecar.get("/v1/spaces/s")).ok()["history_age"] is None
    assert (await put(sidecar, "k", "new"), await value(sidecar, "p")) == (4, None)
    (await sidecar.put(path("k"), {"value": "blind", "if_revision": stale})).problem(412)
    assert (await sidecar.put("/v1/state/another/k", {"value": 1})).ok()["revision"] == 1
    assert [it["data"] for it in await sidecar.events(types="sidecar.space.>")] == [{"space": "s", "revision": 3}]
    await until_flushed(fleet)
    assert [it["agent"] for it in await fleet.audit("space.deleted")] == ["first"]


@pytest.mark.parametrize("is_told", [True, False])
async def test_caches_and_watchers_elsewhere_learn_of_a_removal(fleet, sidecar, is_told):
    reader = await fleet.start(tick="1h" if is_told else 0.2)
    await put(sidecar, "k", 1)
    async with reader.stream("/v1/watch/s") as stream:
        await next_event(stream, "snapshot")
        assert await value(reader, "k", max_staleness="1h") == await value(sidecar, "k", max_staleness="1h") == 1
        polling = asyncio.create_task(reader.get("/v1/watch/s", after=1, prefix="none", wait=20))
        if not is_told:
            drop_pushes(sidecar)

        (await sidecar.delete("/v1/spaces/s")).ok()

        assert await value(sidecar, "k", max_staleness="1h") is None
        assert await next_event(stream, "snapshot") == {"items": [], "revision": 2}
        assert await value(reader, "k", max_staleness="1h") is None
        (await polling).problem(410, "history_gone")
        assert (await local(reader))["divergences"] == (0 if is_told else 1)
        await put(sidecar, "k", 2)
        assert (await next_event(stream))["revision"] == 3
    await until_value(reader, "k", 2)


async def test_removing_a_space_takes_the_duty_and_the_right_to_write_to_it(fleet, sidecar):
    await put(sidecar, "k", 1)
    policies = {
        "writer": {"spaces": ["s"]},
        "definer": {"operator": ["spaces"]},
        "both": {"spaces": ["s"], "operator": ["spaces"]},
    }
    agents = [await fleet.start(name, policies=json.dumps(policies)) for name in policies]

    assert [(await agent.delete("/v1/spaces/s")).status for agent in agents] == [403, 403, 200]


async def test_history_older_than_history_age_goes_and_values_stay(fleet, sidecar):
    assert (await configure(sidecar, history_age="1h"))["history_age"] == 3600
    await put(sidecar, "k", 1)
    await put(sidecar, "k", 2)
    await fleet.advance("40m")
    await put(sidecar, "k", 3)

    for step, left in (("30m", [b"2", b"3"]), ("40m", [b"3"])):
        await fleet.advance(step)

        async def is_trimmed(left=left):
            return await stored_values(fleet) == left

        await eventually(is_trimmed)
    (await sidecar.get(path("k"), at=2)).problem(410, "history_gone")
    assert await value(sidecar, "k") == 3
    assert (await configure(sidecar))["history_age"] is None


async def test_a_space_whose_last_key_and_history_have_expired_leaves_no_keys(fleet, sidecar):
    await configure(sidecar, history_age="1h")
    await put(sidecar, "k", 1, ttl="1m")
    async with sidecar.stream("/v1/watch/s", after=1) as stream:
        await fleet.advance("2m")
        assert (await next_event(stream))["expired"]
        await fleet.advance("2h")

        await until_no_keys(fleet)

        assert await put(sidecar, "k", 2) == 3
        assert (await next_event(stream))["revision"] == 3


async def test_a_listing_in_progress_outlasts_history_age(fleet, sidecar):
    await configure(sidecar, history_age=1)
    await write_many(sidecar, ["a", "b"])
    page = (await sidecar.get("/v1/state/s", limit=1)).ok()
    (await sidecar.delete(path("b"))).ok()

    await fleet.advance(3)
    await put(sidecar, "c", 1)

    assert [it["key"] for it in (await sidecar.get("/v1/state/s", cursor=page["cursor"])).ok()["items"]] == ["b"]


async def test_only_so_many_empty_spaces_are_remembered_and_still_no_revision_is_reused(fleet, sidecar):
    for first in range(0, 10_000, 2000):
        members = (part for number in range(first, first + 2000) for part in (50, f"gone{number}"))
        await fleet.write("ZADD", fleet.key("empty_spaces"), *members)
    async with fleet.redis_client() as redis:
        await put(sidecar, "k", 1)
        removed = (await sidecar.delete("/v1/spaces/s")).ok()["revision"]
        assert await redis.zcard(fleet.key("empty_spaces")) == 10_000

    assert await put(sidecar, "k", 2) > removed
    assert [it["value"] for it in (await sidecar.get("/v1/watch/s", after=0)).ok()["changes"]] == [2]


async def test_a_recovery_brings_back_history_age_and_no_removed_space(own_fleet):
    sidecar = await own_fleet.start(tick=0.2)
    await configure(sidecar, history_age="1h")
    (await sidecar.put("/v1/spaces/gone", {"history_age": "1h"})).ok()
    (await sidecar.delete("/v1/spaces/gone")).ok()

    await flush_redis(own_fleet)
    await recover(sidecar)

    spaces = (await sidecar.get("/v1/spaces")).ok()["spaces"]
    assert [(it["name"], it["history_age"]) for it in spaces] == [("s", 3600)]


@pytest.mark.parametrize("way", ["purge", "removal", "history", "history_age"])
async def test_a_redis_that_state_has_filled_takes_events_again_once_that_is_freed(own_fleet, way):
    sidecar = await own_fleet.start()
    await write_many(sidecar, ["k"] * 40, json.dumps("x" * 400_000))
    await configure_redis(own_fleet, "maxmemory", "10mb")
    (await sidecar.put(path("k"), {"value": 1})).problem(507, "storage_full")
    (await sidecar.put("/v1/spaces/new", {})).problem(507, "storage_full")
    (await sidecar.delete(path("k"))).ok()
    (await sidecar.post("/v1/events", {"type": "job.ready"})).problem(507, "storage_full")

    if way == "purge":
        (await purge(sidecar, "k")).ok()
    elif way == "removal":
        (await sidecar.delete("/v1/spaces/s")).ok()
    else:
        await configure(sidecar, **{way: 1 if way == "history" else 0.01})

    (await insist(lambda: sidecar.post("/v1/events", {"type": "job.ready"}), (507,))).ok(202)


async def test_history_age_goes_on_past_skipped_revisions(own_fleet):
    sidecar = await own_fleet.start(tick=0.2)
    await configure(sidecar, history_age="1h")
    await flush_redis(own_fleet)
    await recover(sidecar)
    assert await put(sidecar, "k", 1) > 1
    (await sidecar.delete(path("k"))).ok()

    await own_fleet.advance("2h")

    await until_no_keys(own_fleet)
