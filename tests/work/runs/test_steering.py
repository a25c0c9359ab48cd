import asyncio
from datetime import datetime

import pytest

from tests.harness.waiting import eventually
from tests.work.runs.graphs import REVIEW, announcements, complete, show, states, submit, take_all, task


async def fail_facts(sidecar):
    await submit(sidecar, {**REVIEW, "publish": task("merge")})
    await complete(sidecar, "draft")
    middle = await take_all(sidecar, 2)
    await sidecar.nack(middle["facts"], outcome="dead", error="no sources")
    return middle


async def test_a_dead_letter_fails_its_task_and_skips_what_depends_on_it(sidecar):
    middle = await fail_facts(sidecar)
    assert (await show(sidecar))["state"] == "running"

    await sidecar.ack(middle["style"])

    run = await show(sidecar)
    assert (run["state"], run["tasks"]["facts"]["error"]) == ("failed", "no sources")
    assert (await announcements(sidecar))[1:] == [
        ("task.failed", "facts"),
        ("task.skipped", "merge"),
        ("task.skipped", "publish"),
        ("task.done", "style"),
        ("run.failed", None),
    ]


async def test_a_retry_does_again_only_what_failed_or_was_skipped(sidecar, other):
    middle = await fail_facts(sidecar)
    await sidecar.ack(middle["style"], result="kept")

    assert (await other.post("/v1/runs/r/retry")).ok()["state"] == "running"

    again = (await complete(sidecar, "facts"))["facts"]
    assert (again["attempt"], again["event"]["id"]) == (1, middle["facts"]["event"]["id"])
    assert (await complete(sidecar, "merge"))["merge"]["results"] == {"facts": "facts", "style": "kept"}
    await complete(sidecar, "publish")
    assert ((await other.post("/v1/runs/r/retry")).ok()["state"], await sidecar.dead()) == ("done", [])
    assert await announcements(sidecar, "sidecar.run.*") == [("run.failed", None), ("run.done", None)]


async def test_retrying_a_dead_letter_retries_that_task_alone(sidecar):
    middle = await fail_facts(sidecar)
    await sidecar.nack(middle["style"], outcome="dead")
    facts, style = await sidecar.dead()

    (await sidecar.post(f"/v1/dead/{facts['id']}/retry")).ok()
    assert list((await states(sidecar)).values()) == ["done", "ready", "failed", "skipped", "skipped"]
    (await sidecar.post("/v1/dead/retry", {"subscription": "work"})).ok()

    assert list((await states(sidecar)).values()) == ["done", "ready", "ready", "waiting", "waiting"]
    (await sidecar.post(f"/v1/dead/{style['id']}/retry")).problem(404)


async def test_a_cancel_ends_everything_and_takes_deliveries_away(sidecar, other):
    await submit(
        sidecar, {**{str(number): task() for number in range(700)}, "after": task("0"), "ok": {"manual": True}}
    )
    done, dead, held = [await sidecar.take() for _ in range(3)]
    await sidecar.ack(done)
    await sidecar.nack(dead, outcome="dead")

    run = (await other.post("/v1/runs/r/cancel")).ok()

    assert (run["state"], run["counts"]["cancelled"], run["counts"]["done"]) == ("cancelled", 700, 1)
    (await sidecar.settle("ack", held)).problem(409, "delivery_lost")
    assert await sidecar.next(wait=0.2) == []
    (await other.post("/v1/runs/r/retry")).problem(409, "run_conflict")
    (await other.post(f"/v1/dead/{(await other.dead())[0]['id']}/retry")).problem(409, "not_retryable")
    outcome = (await other.post("/v1/dead/retry", {"subscription": "work"})).ok()
    assert (outcome["retried"], [(it["count"], "cancelled" in it["reason"]) for it in outcome["refused"]]) == (
        0,
        [(1, True)],
    )
    assert (await other.post("/v1/runs/r/cancel")).ok()["state"] == "cancelled"
    assert await announcements(sidecar, "sidecar.run.*") == [("run.cancelled", None)]


async def test_a_run_fails_at_its_deadline_and_a_retry_gives_it_a_new_one(fleet, sidecar):
    await submit(sidecar, REVIEW, deadline=20)
    await complete(sidecar, "draft")
    held = await sidecar.take()

    await fleet.advance("20s")
    run = await show(sidecar, wait=20)

    assert (run["state"], "deadline" in run["error"], run["counts"]["cancelled"]) == ("failed", True, 3)
    (await sidecar.settle("ack", held)).problem(409, "delivery_lost")
    retried = (await sidecar.post("/v1/runs/r/retry")).ok()
    assert [it["state"] for it in retried["tasks"].values()] == ["done", "ready", "ready", "waiting"]
    assert retried["deadline_at"] > run["deadline_at"]


async def test_a_manual_task_waits_for_a_person(sidecar, other):
    await submit(sidecar, {"draft": task(), "approve": {"manual": True, "needs": ["draft"]}, "send": task("approve")})
    path = "/v1/runs/r/tasks/approve/resolve"
    assert "waiting" in (await other.post(path, {"outcome": "done"})).problem(409, "run_conflict")
    await complete(sidecar, "draft")
    assert (await announcements(sidecar))[-1] == ("task.ready", "approve")

    for _ in range(2):
        resolved = (await other.post(path, {"outcome": "DONE", "result": "yes"}, headers={"Idempotency-Key": "k"})).ok()

    assert (resolved["state"], resolved["agent"]) == ("done", "second")
    (await other.post(path, {"outcome": "failed"})).problem(409, "run_conflict")
    assert (await sidecar.take())["results"] == {"approve": "yes"}
    for missing in ("/v1/runs/r/tasks/nope/resolve", "/v1/runs/nope/tasks/approve/resolve", "/v1/runs/nope/cancel"):
        (await other.post(missing)).problem(404, "not_found")


async def test_an_operator_resolves_a_queued_and_a_running_task(sidecar):
    await submit(sidecar, {"held": task(), "queued": task(priority=0)})
    held = await sidecar.take()

    (await sidecar.post("/v1/runs/r/tasks/held/resolve", {"outcome": "failed", "error": "stuck"})).ok()
    (await sidecar.post("/v1/runs/r/tasks/queued/resolve", {"outcome": "done"})).ok()

    (await sidecar.settle("ack", held)).problem(409, "delivery_lost")
    run, status = await show(sidecar), await sidecar.status()
    assert (run["state"], run["tasks"]["held"]["error"]) == ("failed", "stuck")
    assert (status["backlog"], status["in_flight"], status["dead"]) == (0, 0, 0)


async def test_tasks_wait_for_their_subscription_and_outlast_its_deletion(sidecar, other):
    run = await submit(sidecar, {str(number): {"to": "late"} for number in range(450)})
    assert run["tasks"]["0"]["no_subscriber"] is True
    await other.subscribe("late", [], start="new")
    await other.take("late")

    (await other.delete("/v1/subscriptions/late")).ok()
    assert {(it["state"], it["no_subscriber"]) for it in (await show(sidecar))["tasks"].values()} == {("ready", True)}
    await other.subscribe("late", [], start="all")

    await other.until_status("late", backlog=450)
    assert len(set(await other.work_off("late"))) == 450
    assert (await show(sidecar))["state"] == "done"


async def test_a_late_ack_completes_a_task_that_is_ready_again(sidecar):
    await submit(sidecar, {"slow": task()})
    (delivery,) = await sidecar.next(ttl="20ms")
    await sidecar.until_status(in_flight=0)
    assert await states(sidecar) == {"slow": "ready"}

    await sidecar.ack(delivery, result=1)

    assert (await show(sidecar))["state"] == "done"


async def test_runs_are_listed_newest_first_by_state(sidecar):
    for id in "abcde":
        await submit(sidecar, {"ok": {"manual": True}}, id=id)
    await asyncio.gather(*(sidecar.post(f"/v1/runs/{id}/cancel") for id in "bd"))

    async def listed(**query):
        page = (await sidecar.get("/v1/runs", **query)).ok()
        return "".join(run["id"] for run in page["runs"]), page["cursor"]

    first, cursor = await listed(state="Running", limit=2)
    assert (first, await listed(state="running", cursor=cursor)) == ("ec", ("a", None))
    assert (await listed(), await listed(state="cancelled")) == (("edcba", None), ("db", None))
    assert "'state'" in (await sidecar.get("/v1/runs", state="stuck")).problem(400)


async def test_an_ended_run_is_removed_after_its_retention_unless_a_dead_letter_needs_it(fleet):
    sidecar = await fleet.start(run_retention="7d")
    await sidecar.subscribe(types=[])
    await submit(sidecar, {"a": task()}, id="dead")
    await sidecar.nack(await sidecar.take(), outcome="dead")
    await submit(sidecar, REVIEW, id="done", input=1)
    for names in (["draft"], ["facts", "style"], ["merge"]):
        await complete(sidecar, *names)

    async def is_gone(id):
        return (await sidecar.get(f"/v1/runs/{id}")).status == 404

    await fleet.advance("6d")
    assert not await is_gone("done")
    await fleet.advance("1d")
    await eventually(lambda: is_gone("done"))
    assert not await is_gone("dead")
    (await sidecar.delete(f"/v1/dead/{(await sidecar.dead())[0]['id']}")).ok()
    await fleet.advance("7d")
    await eventually(lambda: is_gone("dead"))
    async with fleet.redis_client() as redis:
        assert await redis.keys(fleet.key("run*")) + await redis.keys(fleet.key("addressed*")) == []


async def test_retrying_a_dead_letter_after_the_deadline_also_resumes_what_that_cut_off(fleet, sidecar):
    await submit(sidecar, {"a": task(), "ok": {"manual": True}, "b": task("a", "ok")}, deadline="1h")
    await sidecar.nack(await sidecar.take(), outcome="dead")
    await fleet.advance("1h")
    await show(sidecar, wait=20)

    (await sidecar.post(f"/v1/dead/{(await sidecar.dead())[0]['id']}/retry")).ok()

    assert await states(sidecar) == {"a": "ready", "ok": "ready", "b": "waiting"}


@pytest.mark.usefixtures("patient")
async def test_claims_that_expire_while_their_run_is_being_ended_do_no_harm(fleet, sidecar):
    await sidecar.subscribe(types=[], max_attempts=1)
    await submit(sidecar, {str(number): task() for number in range(1500)}, deadline="1h")
    await sidecar.until_status(backlog=1500)
    deadline = datetime.fromisoformat((await show(sidecar))["deadline_at"])

    for _ in range(2):
        await sidecar.next(max=500, ttl=deadline.timestamp() - await fleet.now())
    await fleet.advance("1h")

    run = await show(sidecar, wait=30)
    assert (run["state"], run["counts"]["failed"] + run["counts"]["cancelled"]) == ("failed", 1500)


async def test_an_error_without_the_outcome_failed_approves_nothing(sidecar):
    await submit(sidecar, {"ok": {"manual": True}})

    assert "failed" in (await sidecar.post("/v1/runs/r/tasks/ok/resolve", {"error": "rejected"})).problem(400)

    assert await states(sidecar) == {"ok": "ready"}
