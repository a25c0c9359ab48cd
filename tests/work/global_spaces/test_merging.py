"""Any writes, in any order that the links allow, come to what the table of concurrent writes says."""

import copy
import itertools
import json
import os
import random
from decimal import Decimal

import msgspec
import pytest
import redis

from tests.work.global_spaces.simulation import Simulation

SEEDS = range(int(os.environ.get("FIRST_SEED", "0")), int(os.environ.get("SEEDS", "12")))
MEMBERS = ["a", "b", "c", 1, {"x": [1]}]


@pytest.fixture
def simulate(shared_backends):
    made = []
    with redis.Redis.from_url(shared_backends[1].url) as client:

        def anew():
            while made:
                made.pop().close()
            made.append(Simulation(client))
            return made[0]

        yield anew
        made[0].close()


def expected(writes):
    """The model: all writes, one after another by their time. A change of another type replaces what it meets."""
    keys = {}
    for _, key, body in sorted(writes, key=lambda it: it[0]):
        body = json.loads(json.dumps(body), parse_float=Decimal)
        if key is None:
            keys.clear()
        elif "delete" in body:
            keys.pop(key, None)
        elif "value" in body:
            keys[key] = body["value"]
        else:
            value = keys[key] = keys[key] if isinstance(keys.get(key), dict) else {}
            for field, operand in body.get("merge", {}).items():
                value.pop(field, None) if operand is None else value.update({field: operand})
            for field, step in body.get("incr", {}).items():
                value[field] = (value[field] if isinstance(value.get(field), int | Decimal) else 0) + step
            for field, members in body.get("add", {}).items():
                value[field] = value[field] if isinstance(value.get(field), list) else []
                value[field] += [it for it in members if it not in value[field]]
            for field, members in body.get("remove", {}).items():
                if isinstance(value.get(field), list):
                    value[field] = [it for it in value[field] if it not in members]
    return keys


def any_write(rng):
    def some():
        return rng.sample(MEMBERS, rng.randint(1, 2))

    def mostly(field):
        return field if rng.random() < 0.8 else rng.choice("nst")

    roll = rng.random()
    if roll < 0.1:
        return {"value": rng.choice([{"n": 100, "s": ["a", "z", "a"], "t": {"deep": 1}}, {"n": "text"}, {}, "text", 7])}
    if roll < 0.16:
        return {"delete": True, "purge": roll < 0.12}
    steps = [
        ("incr", mostly("n"), rng.choice([1, 1, -3, 0.1, -0.7, 1e-20, 12345678.901])),
        ("add", mostly("s"), some()),
        ("remove", mostly("s"), some()),
        ("merge", mostly("t"), rng.choice([None, "x", 5, ["b"], {"deep": {"er": rng.randrange(9)}}])),
    ]
    chosen = {field: (name, operand) for name, field, operand in rng.sample(steps, rng.choice([1, 1, 2, 3]))}
    body = {}
    for field, (name, operand) in chosen.items():
        body.setdefault(name, {})[field] = operand
    return body


class Run:
    """Three regions at random, and the writes that they took."""

    def __init__(self, world, seed):
        print("seed", seed)
        self.world, self.rng, self.writes = world, random.Random(seed), []
        skews = {name: self.rng.choice([0, 0, 40, -3000, 20_000, 10**9]) for name in ("fra", "sin", "sao")}
        self.regions = world.start(*skews, **skews)
        self.seen = dict.fromkeys(skews, "")
        self.slow_link = self.rng.choice([None, *itertools.permutations(self.regions, 2)])
        for region in self.regions:
            region.during_a_fold = self.meanwhile

    async def meanwhile(self):
        for _ in range(self.rng.choice([0, 0, 1, 3]) if self.is_going else 0):
            await self.rng.choice([self.write, self.deliver])()

    def note(self, region, key, body, field):
        change_id = msgspec.msgpack.decode(self.world.sent[-1])[field]
        assert change_id > self.seen[region.name], "a write must be later than all that its region has seen"
        assert int(change_id[:16]) >= region.now * 1000
        self.seen[region.name] = change_id
        self.writes.append((change_id, key, copy.deepcopy(body)))

    async def write(self):
        region, key, body = self.rng.choice(self.regions), self.rng.choice("kkl"), any_write(self.rng)
        if await region.write(key, body):
            self.note(region, key, body, "id")

    async def deliver(self):
        source, target = link = tuple(self.rng.sample(self.regions, 2))
        if link != self.slow_link:
            bodies = self.world.deliver(source, target, self.rng.choice([1, 2, 5, 100]))
            ids = [msgspec.msgpack.decode(it).get("id", "") for it in bodies]
            self.seen[target.name] = max([self.seen[target.name], *ids])
            if self.rng.random() < 0.04:
                self.world.links[source.name, target.name].extendleft(reversed(bodies))

    async def pass_time(self):
        self.world.now += self.rng.choice([0, 1, 30, 1100])
        await self.rng.choice(self.regions).serve_timers()

    async def rest(self):
        self.is_going = False
        await self.world.settle()
        self.is_going = True

    async def delete_space(self):
        region = self.rng.choice(self.regions)
        region.run("delete_space", {"space": "s"})
        self.note(region, None, {}, "cleared")
        region.configure()

    async def lose_messages(self):
        source, target = self.rng.sample(self.regions, 2)
        self.world.links[source.name, target.name].clear()
        self.world.now += 1
        source.run("share_space", {"space": "s", "region": target.name})

    async def go(self, steps, **rare):
        self.is_going = True
        weights = {"write": 30, "deliver": 35, "pass_time": 30, "rest": 1} | rare
        for action in self.rng.choices(list(weights), list(weights.values()), k=steps):
            await getattr(self, action)()

    async def outcome(self):
        await self.rest()
        first, *others = [it.values() for it in self.regions]
        assert others == [first] * len(others)
        assert [it.metadata() for it in self.regions] == [[]] * len(self.regions)
        return first


async def test_writes_come_to_the_models_values_and_leave_no_metadata(simulate):
    for seed in SEEDS:
        run = Run(simulate(), seed)
        for _ in range(3):
            await run.go(70, delete_space=0.4, lose_messages=0.7)
            assert await run.outcome() == expected(run.writes), seed


async def test_a_restored_region_gets_its_own_changes_back_and_counts_none_twice(simulate):
    for seed in SEEDS:
        run = Run(simulate(), seed)
        restored, informed, uninformed = run.rng.sample(run.regions, 3)
        await run.go(40)
        backup = restored.back_up()
        await run.go(80, rest=2)
        run.world.deliver(restored, informed)
        for link in [(restored.name, uninformed.name), (informed.name, restored.name)]:
            run.world.links[link].clear()
        restored.restore(backup)
        run.world.exchange_snapshots(restored)
        # It cannot know what it had seen, so its next writes go by its clock alone.
        run.world.now += 10**9 + 30_000
        await run.go(30)
        assert await run.outcome() == expected(run.writes), seed


class WildRun(Run):
    """With what the model does not cover, and so with no record of the writes."""

    backups = None

    async def write(self):
        body = any_write(self.rng)
        if "delete" not in body and self.rng.random() < 0.15:
            body["ttl"] = self.rng.choice([1, 3, 60])
        await self.rng.choice(self.regions).write(self.rng.choice("kklm"), body)

    async def delete_space(self):
        region = self.rng.choice(self.regions)
        region.configure()
        region.run("delete_space", {"space": "s"})

    async def change_scope(self):
        self.rng.choice(self.regions).configure(self.rng.choice(["local", "global", "global"]))

    async def back_up_or_restore(self):
        region, self.backups = self.rng.choice(self.regions), self.backups or {}
        if region not in self.backups:
            self.backups[region] = region.back_up()
            return
        region.restore(self.backups.pop(region))
        self.world.exchange_snapshots(region)

    async def retire_and_rejoin(self):
        await self.rest()
        alone, *rest = self.rng.sample(self.regions, 3)
        self.world.link(*rest)
        self.world.link(alone)
        for _ in range(8):
            await self.write()
        await self.rest()
        self.world.link(*self.regions)


async def test_regions_agree_after_expiries_changes_of_scope_restores_and_separate_lives(simulate):
    for seed in [*SEEDS, 251]:  # there a key expires while the space's deletion is on its way to it
        run = WildRun(simulate(), seed)
        rare = {"delete_space": 0.5, "lose_messages": 1, "back_up_or_restore": 2, "retire_and_rejoin": 0.7}
        await run.go(160, change_scope=2, **rare)
        for region in run.regions:
            region.configure()
        await run.rest()
        run.world.now += 2 * 10**9
        await run.outcome()


async def test_a_region_that_joins_late_adds_what_it_has_to_what_the_others_have_settled(simulate):
    world = simulate()
    fra, sin = world.start("fra", "sin")
    (sao,) = world.add("sao")
    sao.set(test_peers='["fra", "sin"]')
    sao.configure()
    await sao.write("count", {"incr": {"n": 5}, "add": {"s": ["early"]}})
    await sao.write("both", {"value": "older"})
    await sao.write("own", {"value": 1})
    world.now += 10
    for region in (fra, sin):
        await region.write("count", {"incr": {"n": 1}, "add": {"s": [region.name]}})
        await region.write("both", {"value": "newer"})
    await world.settle(fra, sin)
    assert fra.metadata() == []

    world.link(fra, sin, sao)
    await world.settle()

    assert fra.values() == sin.values() == sao.values()
    assert fra.values() == {"count": {"n": 7, "s": fra.values()["count"]["s"]}, "both": "newer", "own": 1}
    assert sorted(fra.values()["count"]["s"]) == ["early", "fra", "sin"]


async def test_a_retired_region_holds_nothing_up_and_brings_no_deleted_key_back(simulate):
    world = simulate()
    fra, sin, sao = world.start("fra", "sin", "sao")
    await sao.write("gone", {"value": "secret"})
    await sao.write("again", {"incr": {"n": 10}})
    await world.settle()
    await sao.write("count", {"incr": {"n": 1}})
    world.deliver(sao, fra)
    world.links["sao", "sin"].clear()
    for key in ("gone", "again"):
        await fra.write(key, {"delete": True})
    await world.settle(fra, sin)
    assert "gone" in fra.metadata()

    world.link(fra, sin)
    await world.settle(fra, sin)
    assert (fra.metadata(), sin.metadata(), sin.values()) == ([], [], {"count": {"n": 1}})

    await fra.write("again", {"incr": {"n": 1}})
    await world.settle(fra, sin)
    for link in world.links.values():
        link.clear()
    world.link(fra, sin, sao)
    await world.settle()
    assert fra.values() == sin.values() == sao.values() == {"count": {"n": 1}, "again": {"n": 1}}
    assert b"secret" not in b"".join(sao.redis.hvals(sao.prefix + "values:s"))


async def test_an_expiry_gives_way_to_a_refresh_that_its_region_had_not_heard_of(simulate):
    world = simulate()
    fra, sin = world.start("fra", "sin")
    for key in ("kept", "window", "dropped"):
        await fra.write(key, {"value": {"name": key, "n": 9}, "ttl": 60})
    await world.settle()
    await fra.write("kept", {"incr": {"n": 1}, "ttl": 600})
    world.now += 61_000
    assert sin.values() == {}
    for region in (fra, sin):
        await region.write("window", {"incr": {"n": 1}})

    await world.settle()

    assert fra.values() == sin.values() == {"kept": {"name": "kept", "n": 10}, "window": {"n": 2}}
    assert fra.metadata() == sin.metadata() == []


async def test_after_a_wild_clock_the_later_write_still_wins_and_a_warning_names_its_region(simulate):
    world = simulate()
    fra, sin, sao = world.start("fra", "sin", "sao", sao=365 * 86_400_000)
    await sao.write("k", {"value": "wild"})
    await world.settle()
    for number in range(20):
        await fra.write("k", {"value": number})
    world.now += 3000
    await sin.write("k", {"value": "later"})

    await world.settle()

    assert fra.values() == sao.values() == {"k": "later"}
    (warning,) = fra.run("tend_space", {"space": "s", "with_sharing": True})["sharing"]["warnings"]
    assert "from sao with a time 315" in warning


async def test_the_log_of_a_key_that_is_never_at_rest_stays_short(simulate):
    world = simulate()
    regions = fra, sin = world.start("fra", "sin")
    for _ in range(14):
        for region in regions * 25:
            await region.write("k", {"incr": {"n": 0.1}, "add": {"s": [region.name]}})
        world.now += 1000
        for source, target in [(fra, sin), (sin, fra)]:
            world.deliver(source, target)
            while await target.serve_timers():
                pass
    assert fra.redis.zcard(fra.prefix + "global_log:s") < 450

    await world.settle()
    assert fra.values() == sin.values()
    assert fra.values()["k"]["n"] == 70


async def test_a_backlog_for_one_key_that_both_sides_wrote_takes_work_in_proportion(simulate):
    bodies = [{"incr": {"n": 1}}, {"merge": {"t": 1}}, {"add": {"s": [1]}}, {"remove": {"s": [1]}}, {"value": {}}]

    async def commands(count):
        world = simulate()
        fra, sin = world.start("fra", "sin")
        await world.settle()
        for number in range(count):
            world.now += 1
            await fra.write("k", bodies[number % 5])
            await sin.write("k", bodies[number % 4])
        before = fra.redis.info("stats")["total_commands_processed"]
        await world.settle()
        assert fra.values() == sin.values()
        return fra.redis.info("stats")["total_commands_processed"] - before

    assert await commands(600) < 5 * await commands(150)


async def test_large_keys_that_expire_together_are_copied_a_few_at_a_time(simulate):
    world = simulate()
    (fra,) = world.start("fra")
    for number in range(20):
        await fra.write(str(number), {"value": "x" * 200_000, "ttl": 1})
    world.now += 2000

    fra.run("tend_space", {"space": "s"})

    assert 0 < fra.redis.hlen(fra.prefix + "global_bases:s") < 10
    await world.settle()
    assert (fra.values(), fra.metadata()) == ({}, [])


async def test_a_deletion_that_has_settled_still_wins_over_what_a_late_joiner_wrote_before_it(simulate):
    world = simulate()
    fra, sin = world.start("fra", "sin", fra=50_000)
    (sao,) = world.add("sao")
    sao.configure("local")
    for region in (sao, fra):
        for key in ("gone", "rewritten"):
            await region.write(key, {"value": region.name})
    for key in ("gone", "rewritten"):
        await fra.write(key, {"delete": True})
    await world.settle(fra, sin)
    assert fra.metadata() == sin.metadata() == []
    # It has seen the deletion, so its write is the later one, though its clock is behind.
    sin.configure("local")
    await sin.write("rewritten", {"value": "sin"})
    sin.configure()

    world.link(fra, sin, sao)
    sao.configure()
    await world.settle()

    assert fra.values() == sin.values() == sao.values() == {"rewritten": "sin"}
