"""What an operator does when a region joins, loses its Redis, goes back to a backup or is given up."""

import json

import pytest

from sidecar.messaging.regions import events
from tests.cli.backup.steps import at, restore
from tests.cli.conftest import bare_cli  # noqa: F401
from tests.harness import faults
from tests.harness.waiting import eventually
from tests.messaging.regions import notes
from tests.messaging.regions.looks import ids, until_problem
from tests.messaging.regions.notes import WITH_NOTES

SEND = ["research.>"]


async def snapshots(world, region, of):
    return (await notes.received(world[region], of, snapshots=True)).count("snapshot")


async def resyncs(sidecar):
    return [it["data"]["cause"] for it in await sidecar.events(types="sidecar.region.resynced")]


def pass_the_dedup_window(monkeypatch):
    """Only the look into the log can then tell a repeat."""
    monkeypatch.setattr(events, "dedup_window_of", lambda _: 0)
    monkeypatch.setattr(events, "digest", lambda *parts: "-".join(parts))


async def test_a_region_joins_late_is_retired_and_is_taken_back(world, bare_cli):  # noqa: F811
    old = await world.start("fra", "sin", send=SEND, features=WITH_NOTES)
    await old[0].publish("research.done", id="before")
    for sidecar in old:
        await sidecar.stop()
    fra, sin, sao = await world.start("fra", "sin", "sao", features=WITH_NOTES)
    await fra.publish("research.done", id="after")
    await world.settle()
    assert (await ids(sin), await ids(sao)) == (["before", "after"], ["after"])
    assert (await snapshots(world, "sao", of="fra"), await snapshots(world, "sin", of="fra")) == (1, 1)

    world.cut("sao")
    await fra.publish("research.done", id="dropped", data="x" * 100_000)
    await notes.send(fra, "dropped", to="sao")
    await until_problem(world, "fra", "sao", "reached: its address is open, but no NATS answers there.")
    await bare_cli.run("region", "retire", "SAO", "--yes", SIDECAR_URL=fra.url)
    world.heal()
    await sao.publish("research.done", id="held")
    await until_problem(world, "sao", "fra", "The region fra has retired the region sao.")
    listed = (await bare_cli.run("region", SIDECAR_URL=fra.url)).out.splitlines()
    assert [line.split()[:2] for line in listed] == [["REGION", "LINK"], ["sao", "retired"], ["sin", "connected"]]
    async with world["fra"].jetstream() as jetstream:
        name, subjects = world["fra"].namespace.stream("regions"), world["fra"].namespace.subject("out.sao.>")
        assert not (await jetstream.stream_info(name, subjects)).state.subjects
    again = await world.sidecar("fra", features=WITH_NOTES)
    assert (await world.status("fra"))["sao"]["retired"]
    (await again.post("/v1/regions/mars/retire")).problem(404)

    await world["sao"].advance("3m")  # until then it takes the new chain for a second region of the name
    await bare_cli.run("region", "readmit", "sao", SIDECAR_URL=fra.url)
    await fra.publish("research.done", id="again")
    await world.settle()
    assert [it for it in await ids(sao) if it != "held"] == ["after", "again"]
    assert await notes.received(world["sao"], "fra") == []
    assert await snapshots(world, "sao", of="fra") > 1
    assert await snapshots(world, "sin", of="fra") > 1  # in case only one had the retired region's last changes


async def test_without_a_journal_a_rollback_or_a_lost_redis_is_announced_and_repeats_no_event(own_world, monkeypatch):
    world = own_world
    fra, sin = await world.start("fra", "sin", send=SEND, features=WITH_NOTES, tick=0.3)
    copy = await faults.back_up(world["sin"].redis)
    await faults.back_in_service(sin)
    await notes.send(fra, "in")
    await notes.send(sin, "out")
    await fra.publish("research.done", id="in")
    await sin.publish("research.done", id="out")
    await world.settle()

    async def all_is_as_before(times):
        await faults.back_in_service(sin)
        await eventually(lambda: has_resynced(times))
        await world.settle()
        assert sorted(await ids(sin)) == sorted(await ids(fra)) == ["in", "out"]
        assert await notes.received(world["sin"], "fra") == ["in"]
        assert await notes.received(world["fra"], "sin") == ["out"]

    async def has_resynced(times):
        return len(await resyncs(fra)) >= times and len(await resyncs(sin)) >= times

    await faults.restore(world["sin"].redis, copy)
    await all_is_as_before(1)
    assert "lost writes whose messages had left" in (await resyncs(sin))[0]
    assert "lost messages that it had confirmed" in (await resyncs(fra))[0]
    assert await snapshots(world, "sin", of="fra") > 1

    pass_the_dedup_window(monkeypatch)
    await faults.until_flushed(world["sin"])
    await faults.flush_redis(world["sin"])
    await faults.recover(sin)
    await all_is_as_before(2)
    await fra.publish("research.done", id="new")
    await world.settle()
    assert (await ids(sin))[-1] == "new"


@pytest.mark.durability("journal")
async def test_a_region_is_rebuilt_from_its_journal_and_then_restored_from_a_backup(
    own_world,
    bare_cli,  # noqa: F811
    tmp_path,
    monkeypatch,
):
    world = own_world
    fra, sin = await world.start("fra", "sin", send=SEND, features=WITH_NOTES, tick=0.3)

    async def exchange(name):
        for region, sidecar in (("fra", fra), ("sin", sin)):
            await notes.send(sidecar, name)
            await sidecar.publish("research.done", id=f"{region}-{name}")

    await exchange("first")
    await world.settle()
    await faults.wipe(world["sin"].redis)
    await faults.back_in_service(sin)
    await world.settle()
    assert await resyncs(fra) == await resyncs(sin) == []

    world.cut("sin")
    await exchange("held")
    await bare_cli.run("backup", tmp_path / "sin.tar", **at(world["sin"]))
    world.heal()
    await exchange("lost")
    await world.settle()
    await sin.stop()
    await faults.wipe(world["sin"].redis, world["sin"].nats)
    await restore(bare_cli, world["sin"], tmp_path / "sin.tar")
    pass_the_dedup_window(monkeypatch)

    async def has_no_room(_, messages):
        return not messages

    async def has_gone_back():
        async with world["sin"].redis_client() as redis:
            return json.loads(await redis.hget(world["sin"].key("region:fra"), "confirmed") or "{}").get(
                "doubted_until"
            )

    # The sidecar that finds the loss stops before its repeats are taken.
    with monkeypatch.context() as patch:
        patch.setattr(events.Arrivals, "has_room", has_no_room)
        sin = await world.sidecar("sin", features=WITH_NOTES, tick=0.3)
        await until_problem(world, "sin", "fra", "The log is full")
        await eventually(has_gone_back)
        await sin.stop()
    sin = await world.sidecar("sin", features=WITH_NOTES, tick=0.3)
    await exchange("last")
    await world.settle()

    names = ["first", "held", "lost", "last"]
    for region, sidecar, peer in (("fra", fra, "sin"), ("sin", sin, "fra")):
        assert await notes.received(world[region], peer) == names
        assert [it for it in await ids(sidecar) if it.startswith(peer)] == [f"{peer}-{it}" for it in names]
        assert await resyncs(sidecar)
        assert await snapshots(world, region, of=peer) > 1


async def test_a_region_that_has_lost_both_backends_gets_what_the_retention_has_kept(own_world):
    world = own_world
    fra, sin = await world.start("fra", "sin", send=SEND, features=WITH_NOTES, tick=0.3)
    await fra.publish("research.done", id="expired")
    await world.settle()
    await world["fra"].advance("4d")

    async def has_expired():
        return (await faults.stream_state(world["fra"], "regions")).messages == 1

    await eventually(has_expired)
    await fra.publish("research.done", id="kept")
    await notes.send(sin, "before")  # after the clock's move, so that fra has just heard from it
    await world.settle()
    await sin.stop()
    await faults.wipe(world["sin"].redis, world["sin"].nats)
    await fra.publish("research.done", id="held")

    sin = await world.sidecar("sin", features=WITH_NOTES, tick=0.3)
    await notes.send(sin, "after")
    await sin.publish("research.done", id="new")
    await until_problem(world, "sin", "fra", "Two regions are named sin")
    await world["fra"].advance("3m")
    await world.settle()

    assert [it for it in await ids(sin) if it != "new"] == ["kept", "held"]
    assert (await ids(fra))[-1] == "new"
    assert await notes.received(world["fra"], "sin") == ["before", "after"]
    assert await snapshots(world, "sin", of="fra")
