"""Either region may lose writes while a remote task is out."""

from tests.harness import faults
from tests.harness.waiting import eventually
from tests.work.archive.moves import until_archived
from tests.work.remote_tasks.shorthands import output, remote, say, until_said, until_task
from tests.work.runs.graphs import complete, fail, show, submit, take_all
from tests.work.spending.calls import tool, until_spent


async def test_a_remote_task_counts_once_though_each_region_loses_writes(own_world):
    world = own_world
    fra, sin = await world.start("fra", "sin", tick=0.3)
    await sin.subscribe()
    await submit(fra, {"a": remote(), "b": remote("a"), "c": remote("b")})
    a = await sin.take()
    await until_task(fra, "a", state="running")
    copy = await faults.back_up(world["fra"].redis)
    await faults.back_in_service(fra)
    await say(sin, a, "Once")
    await tool(sin, a, 0.25)
    await sin.ack(a, result="a")
    b = await sin.take()
    await until_said(fra, "Once")

    # Home forgets that a is done and that b was sent.
    await faults.restore(world["fra"].redis, copy)
    await faults.back_in_service(fra)
    await until_task(fra, "b", state="running")
    await world.settle()
    assert await sin.next() == []
    await sin.ack(b, result="b")
    await sin.until_status(backlog=1)
    await world.settle()

    # The working region forgets everything, and works only what is unfinished.
    await faults.until_flushed(world["sin"])
    await faults.flush_redis(world["sin"])
    await faults.recover(sin)
    assert (await complete(sin, "c"))["c"]["results"] == {"b": "b"}
    assert (await show(fra, wait=10))["state"] == "done"
    await until_spent(fra, 0.25)
    assert (await output(fra)).count("Once") == 1

    # Home forgets the whole run, and the task's next report is answered with a cancel.
    await submit(fra, {"d": remote()}, "lost")
    d = await sin.take()
    await faults.until_flushed(world["fra"])
    await faults.flush_redis(world["fra"])
    await faults.recover(fra)
    await sin.settle("nack", d)  # unless the cancel has come already
    await until_task(sin, "d", d["event"]["run"], state="cancelled")


async def test_a_working_region_that_is_rolled_back_works_only_what_is_unfinished(own_world):
    world = own_world
    fra, sin = await world.start("fra", "sin", tick=0.3)
    await sin.subscribe()
    await submit(fra, {"a": remote(), "b": remote("a"), "c": remote("b")})
    await sin.until_status(backlog=1)
    await world.settle()
    copy = await faults.back_up(world["sin"].redis)
    await faults.back_in_service(sin)
    await complete(sin, "a")
    await complete(sin, "b")
    await say(sin, await sin.take(), "Lost")
    await until_said(fra, "Lost")

    # It has a again, which home has the result of, and has never heard of b and c.
    await faults.restore(world["sin"].redis, copy)
    await faults.back_in_service(sin)
    worked = []

    async def has_ended():
        for delivery in await sin.next():
            worked.append(delivery["event"]["task"])
            await sin.settle("ack", delivery, {"result": "again"})
        return (await show(fra))["state"] == "done"

    await eventually(has_ended, 40)
    assert [it for it in worked if it != "a"] == ["c"]
    assert [(await until_task(fra, name))["result"] for name in "abc"] == ["a", "b", "again"]
    said = await output(fra)
    assert "reset" in said[said.index("Lost") :]


async def test_reports_wait_outside_a_redis_that_is_backed_up_and_a_lost_archive_blocks_no_link(world):
    fra, sin = await world.start("fra", "sin")
    await sin.subscribe()
    await submit(fra, {"a": remote(), "b": remote()})
    taken = await take_all(sin, 2)
    await fail(sin, taken["b"])
    await until_task(fra, "b", state="failed")
    await until_task(fra, "a", state="running")

    await world["sin"].write("HINCRBY", world["sin"].key("region:fra"), "queued_bytes", 2**30)
    await say(sin, taken["a"], "Held")
    await sin.ack(taken["a"], result="a")
    await until_archived(world["sin"], *(it["event"]["run"] for it in taken.values()))
    await world["sin"].advance("1m")
    await world.settle()
    assert "Held" not in await output(fra)
    await until_task(fra, "a", state="running")
    await world["sin"].write("HINCRBY", world["sin"].key("region:fra"), "queued_bytes", -(2**30))
    await world["sin"].advance("1m")
    await until_task(fra, "a", state="done", result="a")
    assert (await output(fra)).count("Held") == 1

    async with world["sin"].jetstream() as jetstream:
        await jetstream.purge_stream(world["sin"].namespace.stream("archive"))
    (await fra.post("/v1/runs/r/retry")).ok()
    await world.settle()
    assert "archive" in (await until_task(fra, "b", state="failed"))["error"]
    assert (await world.status("sin"))["fra"]["refused"] == 1
