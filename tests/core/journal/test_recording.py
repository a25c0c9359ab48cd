"""Whatever is written between the pages of a snapshot, a replay ends with the same keys, values and expiries."""

import random

import msgspec
import pytest

from tests.core.journal.random_writes import RandomWrites
from tests.harness import oracle
from tests.harness.waiting import eventually

KEYS, SNAPSHOTS, MOST_PAGES = 7, 15, 2000


async def page(toy, *commands, keys=(), work=0):
    """One batch: these commands, and then a page of about `work` microseconds. Returns the types of `keys`."""
    args = {"commands": commands, "keys": keys, "page_work": work}
    results = (await toy.batch([("try_commands", args), ("tend_journal", {"purged": toy.base})])).results
    tried = msgspec.msgpack.decode(results[0].value)
    assert [it for it in tried["errors"] if not ("WRONGTYPE" in it or "no such key" in it)] == []
    return tried["types"]


async def snapshot_steps(toy):
    """Yields until a new snapshot is stored."""
    before = toy.base
    await toy.call("age_snapshot")
    for number in range(MOST_PAGES):
        yield number
        if toy.base != before:
            return
    raise AssertionError("the snapshot does not end")


@pytest.mark.parametrize("seed", range(8))
async def test_random_writes_amid_snapshots_are_rebuilt_from_nothing_and_caught_up_with(toy, seed):
    chance, keys = random.Random(seed), [f"{toy.prefix}key{number}" for number in range(KEYS)]
    writes, types, caught_up = RandomWrites(chance, keys), ["none"] * KEYS, 0

    for _ in range(SNAPSHOTS):
        copies = []
        async for number in snapshot_steps(toy):
            commands = [writes.next(types) for _ in range(chance.randrange(8))]
            types = await page(toy, *commands, keys=keys, work=chance.choice([0, 0, 60, 200]))
            if number == 0 or chance.random() < 0.03:
                copies.append(await toy.copy())
            if chance.random() < 0.3:
                await toy.append(chance.choice([300, 5000, 200_000, 200_000]))
        await toy.assert_rebuilds()

        for copy in copies:
            if reason := (await toy.catch_up(copy)).get("diverged"):
                assert "a key has expired too early" in reason
            else:
                await oracle.assert_alike(toy.redis, toy.prefix, copy.prefix)
                caught_up += 1
            await oracle.remove_keys(toy.redis, copy.prefix)
    assert caught_up > 0


async def test_a_string_that_a_rename_and_the_scan_both_lead_to_is_rebuilt(toy):
    source, target, meta, timers = (toy.prefix + name for name in ("source", "target", "meta", "timers"))
    fields = [part.decode() for field in (await toy.redis.hgetall(meta)).items() for part in field]
    # As the only key, it is paged twice in a row.
    commands = [["UNLINK", meta, timers], ["SET", source, "value"], ["RENAME", source, target]]
    await toy.batch([("tend_journal", {}), ("run_commands", commands)])
    await toy.call("run_commands", [["HSET", meta, *fields]])
    await toy.assert_rebuilds()


async def test_a_key_that_expires_before_its_page_is_not_rebuilt(toy):
    key = f"{toy.prefix}key"
    await toy.call("run_commands", [["HSET", key, "early", 1]])
    await toy.append()
    await page(toy, ["PEXPIRE", key, 30], ["HSET", key, "late", 2])

    async def has_expired():
        return not await toy.redis.exists(key)

    await eventually(has_expired)
    async for _ in snapshot_steps(toy):
        await page(toy)
        await toy.append()
    await toy.assert_rebuilds()


async def test_a_snapshot_gets_past_a_long_list_that_is_worked_at_both_ends(toy):
    key = f"{toy.prefix}queue"
    await toy.call("run_commands", [["RPUSH", key, *range(300)]])
    async for number in snapshot_steps(toy):
        await page(toy, ["LPUSH", key, f"new{number}"], ["RPOP", key], work=100)
        await toy.append()
    await toy.assert_rebuilds()


async def test_a_copy_in_which_a_key_has_expired_before_its_extension_is_not_caught_up_with(toy):
    key = f"{toy.prefix}key"
    await toy.call("run_commands", [["HSET", key, "early", 1], ["PEXPIRE", key, 3_600_000]])
    copy = await toy.copy()
    await toy.call("run_commands", [["HSET", key, "late", 2]])
    await toy.append()
    await toy.redis.pexpire(f"{copy.prefix}key", 0)

    assert "a key has expired too early" in (await toy.catch_up(copy))["diverged"]
    await oracle.remove_keys(toy.redis, copy.prefix)
