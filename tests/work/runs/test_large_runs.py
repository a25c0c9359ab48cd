"""Runs of 10,000 tasks, whose work takes many scripts and so may be cut off between two."""

import asyncio
from collections import Counter

from tests.harness.waiting import eventually
from tests.work.runs.graphs import fork, show, submit, task

NAMES = [f"t{number}" for number in range(9998)]


async def until_counts(sidecar, id="r", **expected):
    async def matches():
        run = await show(sidecar, id, tasks="false")
        return expected.items() <= run["counts"].items() and run

    return await eventually(matches, timeout=50, interval=0.2)


async def test_a_run_is_forked_and_undone_in_order_although_its_sidecar_is_killed(patient, fleet, sidecar):
    await sidecar.subscribe(types=[], max_in_flight=1000)
    await submit(sidecar, {name: task(undo={"to": "undo"}) for name in NAMES} | {"sign": {"manual": True}})
    last = None
    for first in range(0, len(NAMES), 500):
        taken = []
        while missing := len(NAMES[first : first + 500]) - len(taken):
            taken += await sidecar.next(max=missing, wait=30)
        last = taken.pop()
        (await sidecar.post("/v1/acks", [{"id": it["id"], "result": 1} for it in taken])).ok()
        await sidecar.ack(last, result=2)
    doomed = await fleet.spawn()
    await fork(doomed, [NAMES[0]])
    await until_counts(doomed, "f", done=len(NAMES) - 1, ready=2)

    (await doomed.post("/v1/runs/r/tasks/sign/resolve", {"outcome": "failed"})).ok()
    cancelling = doomed.post("/v1/runs/f/cancel")
    await kill_during(doomed, cancelling, lambda: until_counts(sidecar, "f", cancelled=2))

    for id, count in (("r", len(NAMES)), ("f", len(NAMES) - 1)):
        undo_id = (await show(sidecar, id, wait=50, tasks="false"))["undo"]
        await until_counts(sidecar, undo_id, ready=1, waiting=count - 1)
    undo = await show(sidecar, undo_id)
    done = (await show(sidecar, "f"))["tasks"]
    ends = [done[name]["ended_at"] for name in undo["tasks"]]
    assert (ends == sorted(ends, reverse=True), next(iter(undo["tasks"]))) == (True, last["event"]["task"])


async def kill_during(process, call, condition):
    async with asyncio.TaskGroup() as group:
        calling = group.create_task(call)
        await condition()
        calling.cancel()
        process.kill()


async def test_tasks_are_delayed_timed_out_retried_cancelled_by_a_race_and_tolerated(patient, fleet, sidecar):
    tasks = {name: task(to="nobody", delay="1h", timeout="1h") for name in NAMES[1:]} | {NAMES[0]: {"manual": True}}
    await submit(sidecar, tasks | {"race": task(*NAMES, quorum=1, cancel_rest=True)})
    await until_counts(sidecar, ready=1)  # the manual task is last, so every delay has begun
    await fleet.advance("1h")
    await until_counts(sidecar, ready=len(NAMES))
    await fleet.advance("1h")
    await until_counts(sidecar, failed=len(NAMES) - 1)
    (await sidecar.post("/v1/runs/r/retry", {"tasks": NAMES[2:]})).ok()
    await until_counts(sidecar, failed=1)

    (await sidecar.post(f"/v1/runs/r/tasks/{NAMES[0]}/resolve", {"result": 1})).ok()
    await until_counts(sidecar, cancelled=len(NAMES) - 2)
    await sidecar.ack(await sidecar.take(), tasks={"end": task(*NAMES, when="ended")})

    end = await sidecar.take(wait=60)
    assert (end["results"], Counter(end["errors"].values())) == ({"t0": 1}, {"timeout": 1, "cancelled": len(NAMES) - 2})
    await sidecar.ack(end)
    assert (await show(sidecar, wait=30, tasks="false"))["state"] == "done"
