"""Either region may lose writes while a remote task is out."""

from tests.harness import faults
from tests.work.remote_tasks.shorthands import output, remote, say, until_said, until_task
from tests.work.runs.graphs import complete, show, submit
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
