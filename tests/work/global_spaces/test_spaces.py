"""Global spaces through HTTP, between regions on real servers."""

import asyncio
import json

from tests.cli.running import Cli
from tests.harness import faults
from tests.harness.waiting import eventually
from tests.work.state.calls import configure, next_event, patch, path, put, value


async def space(sidecar):
    return (await sidecar.get("/v1/spaces/s")).ok()


async def share(*sidecars):
    await asyncio.gather(*(configure(it, scope="global") for it in sidecars))

    async def all_share():
        return all([len((await space(it))["regions"]) == len(sidecars) - 1 for it in sidecars])

    await eventually(all_share)


async def values(sidecar):
    return {it["key"]: it["value"] for it in (await sidecar.get("/v1/state/s", limit=500)).ok()["items"]}


async def until_values(sidecars, expected):
    found = []

    async def all_have_them():
        found[:] = [await values(it) for it in sidecars]
        return found == [expected] * len(sidecars)

    try:
        await eventually(all_have_them, 30)
    except AssertionError:
        assert found == [expected] * len(sidecars)


async def until_settled(*sidecars):
    async def all_are():
        return all([(await space(it))["settled"] for it in sidecars])

    await eventually(all_are, 30, interval=0.2)


async def stored(fleet):
    async with fleet.redis_client() as redis:
        hashes = [await redis.hvals(key) async for key in redis.scan_iter(fleet.key("*:s"), _type="hash")]
    return b"".join(it for texts in hashes for it in texts)


async def test_three_regions_write_during_a_partition_and_come_to_the_same_values(world, tmp_path):
    everywhere = fra, sin, sao = await world.start("fra", "sin", "sao")
    await share(*everywhere)
    await put(fra, "deleted", 1)
    await put(fra, "plan", {"n": 100, "tags": ["old", "kept"]})
    await until_values(everywhere, {"deleted": 1, "plan": {"n": 100, "tags": ["old", "kept"]}})

    # With one link cut, sao gets sin's patch before the PUT that it was made after.
    world.cut("fra", "sao")
    await put(fra, "chain", {"from": "fra", "n": 1})
    await eventually(lambda: value(sin, "chain"))
    async with sao.stream("/v1/watch/s", prefix="chain") as stream:
        await next_event(stream, "snapshot")
        (await patch(sin, "chain", incr={"n": 1})).ok()
        change = await next_event(stream)
    assert (change["region"], change["agent"], change["patch"]) == ("sin", "agent", {"incr": {"n": 1}})

    world.cut("sin")
    await fra.subscribe()
    await fra.publish()
    writes = [{"space": "s", "key": "plan", "incr": {"n": 0.1}}, {"space": "s", "key": "acked", "value": True}]
    await fra.ack(await fra.take(), state=writes)
    (await patch(sin, "plan", incr={"n": 0.2}, remove={"tags": ["old"]}, merge={"by": "sin", "a": 1})).ok()
    (await patch(sin, "deleted", {"ttl": "1h", "merge": {"x": 1}})).problem(409, "patch_mismatch")
    await put(sin, "deleted", 2)
    await asyncio.sleep(0.002)
    (await patch(sao, "plan", incr={"n": 1e-3}, add={"tags": ["new"]}, merge={"by": "sao"})).ok()
    (await sao.delete(path("deleted"))).ok()
    assert not (await space(fra))["settled"]
    world.heal()

    plan = {"n": 100.301, "tags": ["kept", "new"], "by": "sao", "a": 1}
    await until_values(everywhere, {"acked": True, "chain": {"from": "fra", "n": 2}, "plan": plan})
    await until_settled(*everywhere)
    for fleet in world.fleets.values():
        async with fleet.redis_client() as redis:
            kept = {key.decode().split(":")[-2] async for key in redis.scan_iter(fleet.key("global_*"))}
            assert kept == {"global_keys", "global_index", "global_deleted"}
            assert await redis.hlen(fleet.key("global_keys:s")) == 3

    cli = Cli(tmp_path)
    cli.variables["SIDECAR_URL"] = sao.url
    try:
        listed, history = await asyncio.gather(cli.run("state", "spaces"), cli.run("state", "history", "s", "chain"))
    finally:
        await cli.close()
    assert listed.out.splitlines()[1].split()[:3] == ["s", "global", "fra,sin"]
    assert "agent@sin" in history.out


async def test_only_a_patch_travels_and_work_that_is_too_much_for_redis_merges_too(world):
    world.plan("fra", "sin")
    both = fra, sin = await world.sidecar("fra", regions__sin__max_bytes="1MiB", tick=0.3), await world.sidecar("sin")
    await share(*both)
    members = [f"member-{number:06}" for number in range(20_000)]
    await put(fra, "big", {"set": members})
    await until_values(both, {"big": {"set": members}})
    await until_settled(*both)

    world.cut("fra")
    (await patch(fra, "big", incr={"n": 1})).ok()
    assert 0 < (await world.status("fra"))["sin"]["held_bytes"] < 1024

    (await patch(sin, "big", remove={"set": members[:500]}, add={f"s{it}": members[:500] for it in range(11)})).ok()
    (await patch(fra, "big", remove={"set": members[-1:]}, incr={"n": 0.30000000000000004})).ok()
    await fra.subscribe()
    await fra.publish()
    delivery, large = await fra.take(), "x" * 400_000
    writes = [{"space": "s", "key": f"k{it}", "value": large} for it in range(3)]
    for too_much in (writes, writes[:2], [{"space": "s", "key": "k", "incr": {"n": 1}}] * 101):
        assert "global" in (await fra.settle("ack", delivery, {"state": too_much})).problem(413, "too_large")
    await fra.ack(delivery, state=[writes[0], writes[1] | {"space": "other"}, writes[2] | {"space": "other"}])

    async def is_full():
        return (await fra.put(path("k0"), {"value": large})).status == 507

    await eventually(is_full, interval=0.2)
    (await fra.put("/v1/state/other/k", {"value": 1})).ok()
    world.heal()

    big = {"set": members[500:-1], "n": 1.30000000000000004} | {f"s{it}": members[:500] for it in range(11)}
    await until_values(both, {"big": big, "k0": large})
    assert b'"n":1.30000000000000004' in (await sin.get(path("big"))).body


async def test_a_space_that_is_global_on_one_side_is_named_and_converges_once_it_is_set(world, caplog):
    both = fra, sin = await world.start("fra", "sin")
    await put(sin, "both", "older")
    await put(sin, "of sin", 1)
    await asyncio.sleep(0.002)
    await put(fra, "both", "newer")
    assert (await configure(fra, scope=" Global "))["scope"] == "global"
    (await patch(fra, "count", incr={"n": 1})).ok()

    async def warnings():
        found = [(await space(it)).get("warnings") for it in both]
        return all(found) and found

    assert (
        await eventually(warnings) == [["The space s is global in fra but not in sin, so the two do not share it."]] * 2
    )
    assert any(getattr(it, "space", None) == "s" for it in caplog.records)
    assert await values(sin) == {"both": "older", "of sin": 1}
    for guard in ({"if_revision": 0}, {"lease": {"name": "l", "token": "t"}}):
        refusal = (await fra.put(path("k"), {"value": 1, **guard})).problem(400, "invalid_request")
        assert next(iter(guard)) in refusal
    assert (await configure(fra, mode="push"))["scope"] == "global"

    await configure(sin, scope="global")
    (await patch(sin, "count", incr={"n": 1})).ok()
    await until_values(both, {"both": "newer", "of sin": 1, "count": {"n": 2}})
    assert (await space(fra))["warnings"] == []

    assert (await configure(sin, scope="local"))["scope"] == "local"
    await put(sin, "alone", 1, if_revision=0)
    (await sin.delete(path("of sin"))).ok()
    (await patch(fra, "count", incr={"n": 1})).ok()
    await eventually(warnings)
    assert await values(sin) == {"both": "newer", "alone": 1, "count": {"n": 2}}
    await configure(sin, scope="global")
    await until_values(both, {"both": "newer", "alone": 1, "count": {"n": 3}})


async def test_a_purge_and_the_deletion_of_a_space_reach_the_other_regions_history(world):
    both = fra, sin = await world.start("fra", "sin")
    await share(*both)
    await put(fra, "purged", {"a": "first secret"})
    await eventually(lambda: value(sin, "purged"))
    (await patch(sin, "purged", merge={"b": "first secret"})).ok()
    await put(fra, "other", "second secret")
    await until_values(both, {"purged": {"a": "first secret", "b": "first secret"}, "other": "second secret"})

    async def are_gone(text):
        return all([text not in await stored(fleet) for fleet in world.fleets.values()])

    assert not await are_gone(b"first secret")
    (await fra.delete(path("purged"), purge="true")).ok()
    await eventually(lambda: are_gone(b"first secret"))
    assert "secret" not in json.dumps((await sin.get(path("purged") + "/history")).ok())

    world.cut("fra")
    (await fra.delete("/v1/spaces/s")).ok()
    await asyncio.sleep(0.002)
    await put(sin, "later", 1)
    world.heal()
    await until_values([sin], {"later": 1})
    await eventually(lambda: are_gone(b"second secret"))
    assert [(await space(it))["scope"] for it in both] == ["local", "global"]

    await share(*both)
    await put(sin, "erased", "third secret")
    await until_values(both, {"later": 1, "erased": "third secret"})
    erasure = (await fra.post("/v1/erasures", {"spaces": ["s"]})).ok()
    assert (await fra.get(f"/v1/erasures/{erasure['id']}", wait=30)).ok()["state"] == "done"
    await eventually(lambda: are_gone(b"third secret"))
    assert [await values(it) for it in both] == [{}, {}]


async def test_a_region_whose_redis_goes_back_or_is_lost_gets_its_own_changes_again(own_world):
    world = own_world
    both = _, sin = await world.start("fra", "sin", tick=0.3)
    await share(*both)
    await put(sin, "deleted", 1)
    (await patch(sin, "count", incr={"n": 1})).ok()
    await until_values(both, {"deleted": 1, "count": {"n": 1}})
    copy = await faults.back_up(world["sin"].redis)
    await faults.back_in_service(sin)
    (await sin.delete(path("deleted"))).ok()
    for sidecar in both:
        (await patch(sidecar, "count", incr={"n": 10})).ok()
    await until_values(both, {"count": {"n": 21}})
    await until_settled(*both)

    await faults.restore(world["sin"].redis, copy)
    await faults.back_in_service(sin)
    (await patch(sin, "count", incr={"n": 100})).ok()
    await until_values(both, {"count": {"n": 121}})

    await faults.until_flushed(world["sin"])
    await faults.flush_redis(world["sin"])
    await faults.recover(sin)
    (await patch(sin, "count", incr={"n": 1000})).ok()
    await until_values(both, {"count": {"n": 1121}})


async def test_a_region_that_joins_late_gets_a_snapshot_and_one_without_the_right_changes_nothing(world):
    fra, sin = await world.start("fra", "sin")
    await share(fra, sin)
    expected = {f"k{number}": number for number in range(150)}
    await asyncio.gather(*(put(fra, key, number) for key, number in expected.items()))

    world.plan("sao")
    sao = await world.sidecar(
        "sao", regions__sin__allow='{"spaces": ["other"]}', regions__fra__allow='{"spaces": ["s"]}'
    )
    await configure(sao, scope="global")
    (await patch(sao, "count", incr={"n": 1})).ok()
    await world.sidecar("fra")
    await world.sidecar("sin")
    await until_values([fra, sao], expected | {"count": {"n": 1}})

    async def has_refused():
        return (await world.status("sao"))["sin"]["refused"]

    await eventually(has_refused)
    assert (await space(sao))["regions"] == ["fra"]


async def test_a_space_that_two_regions_keep_from_each_other_settles_and_sends_nothing(world):
    world.plan("fra", "sin")
    fra = await world.sidecar("fra", regions__sin__allow='{"spaces": ["other"]}')
    sin = await world.sidecar("sin", regions__fra__allow='{"spaces": ["other"]}')
    await world.settle()
    await configure(fra, scope="global")
    (await patch(fra, "count", incr={"n": 1})).ok()

    await until_settled(fra)

    assert "not in sin" in (await space(fra))["warnings"][0]
    assert await values(sin) == {}


async def test_without_regions_a_global_space_works_and_says_that_it_is_not_shared(sidecar):
    await configure(sidecar, scope="global")
    for _ in range(3):
        (await patch(sidecar, "k", incr={"n": 0.1})).ok()

    assert await value(sidecar, "k") == {"n": 0.3}
    assert "region" in (await space(sidecar))["warnings"][0]
    (await sidecar.delete("/v1/spaces/s")).ok()


async def test_only_a_later_write_of_a_region_that_was_retired_brings_a_deleted_key_back(world):
    both = fra, sin = await world.start("fra", "sin")
    await share(*both)
    keys = ["put", "patched", "later", "anew"]
    await asyncio.gather(*(put(fra, key, {"n": 1}) for key in keys))
    await until_values(both, {key: {"n": 1} for key in keys})
    (await fra.post("/v1/regions/sin/retire")).ok()
    (await sin.post("/v1/regions/fra/retire")).ok()

    for key in ("put", "anew", "own"):
        await put(sin, key, {"stale": True})
    (await patch(sin, "patched", incr={"n": 1})).ok()
    await world["fra"].advance("1s")
    for key in keys:
        (await fra.delete(path(key))).ok()
    await until_settled(fra)
    (await patch(fra, "anew", incr={"n": 5})).ok()
    await world["sin"].advance("2s")
    await put(sin, "later", 2)

    (await fra.post("/v1/regions/sin/readmit")).ok()
    (await sin.post("/v1/regions/fra/readmit")).ok()
    await until_values(both, {"own": {"stale": True}, "anew": {"n": 5}, "later": 2})
