"""A task's `delay`, `timeout`, `max_attempts`, `when` and `cancel_rest`, and what tells why a run has failed."""

import pytest

from tests.harness.faults import until_audited
from tests.harness.waiting import eventually
from tests.work.runs.graphs import complete, fail, listed, show, states, submit, take_all, task, until_states

MANUAL = {"manual": True}


async def test_a_delay_counts_from_the_end_of_the_needs_and_is_no_stall(fleet, sidecar):
    await submit(sidecar, {"a": task(), "b": task("a", delay="3d")})
    await fleet.advance("1d")
    await complete(sidecar, "a")

    await fleet.advance("71h")
    run = await show(sidecar)
    assert (run["tasks"]["b"]["state"], run["tasks"]["b"]["delay"], run["stalled"]) == ("waiting", 259200, None)
    assert run["tasks"]["b"]["delayed_until"] > run["tasks"]["a"]["ended_at"]
    assert await listed(sidecar, stalled="true") == []

    await fleet.advance("1h")
    await fail(sidecar, await sidecar.take())
    assert (await sidecar.post("/v1/runs/r/retry")).ok()["tasks"]["b"]["state"] == "ready"


async def test_a_delay_and_a_timeout_outlive_the_sidecar_that_set_them(fleet, sidecar):
    doomed = await fleet.spawn()
    await submit(doomed, {"later": task(delay=1), "sign": MANUAL | {"timeout": 1}})
    doomed.kill()

    await complete(sidecar, "later")

    assert (await show(sidecar, wait=10))["tasks"]["sign"]["error"] == "timeout"


async def test_a_timeout_counts_from_ready_and_ends_a_delivery_or_an_approval(fleet, sidecar):
    await sidecar.subscribe(types=[], ack_timeout="1d")
    tasks = {"held": task(delay="1h", timeout="1h"), "sign": MANUAL | {"timeout": "90m"}, "quick": task(timeout="1m")}
    await submit(sidecar, tasks | {"after": task("held")})
    await complete(sidecar, "quick")
    await fleet.advance("1h")
    held = await sidecar.take()

    await fleet.advance("45m")
    await until_states(sidecar, held="running", sign="failed", quick="done")
    await fleet.advance("15m")

    run = await show(sidecar, wait=10)
    assert {name: it["error"] for name, it in run["tasks"].items() if it["error"]} == {
        "held": "timeout",
        "sign": "timeout",
    }
    assert (run["tasks"]["after"]["state"], (await sidecar.get("/v1/approvals")).ok()["approvals"]) == ("skipped", [])
    (await sidecar.settle("ack", held)).problem(409, "delivery_lost")

    (await sidecar.post("/v1/runs/r/retry")).ok()
    await fleet.advance("61m")
    await until_states(sidecar, held="failed", sign="ready")


async def test_a_deadline_cuts_a_delay_off_and_a_retry_waits_out_the_rest(fleet, sidecar):
    await submit(sidecar, {"a": task(delay="3h")}, deadline="2h")
    await fleet.advance("2h")
    assert (await show(sidecar, wait=10))["state"] == "failed"

    assert (await sidecar.post("/v1/runs/r/retry")).ok()["tasks"]["a"]["state"] == "waiting"
    await fleet.advance("1h")

    await complete(sidecar, "a")


@pytest.mark.parametrize(("usual", "own"), [(1, 3), (5, 2)])
async def test_a_tasks_max_attempts_replaces_its_subscriptions(sidecar, usual, own):
    await sidecar.subscribe(types=[], max_attempts=usual)
    await submit(sidecar, {"a": task(max_attempts=own)})

    for attempt in range(1, own):
        await sidecar.nack(await sidecar.take(), delay=0, error=f"Try {attempt}")
        waiting = (await show(sidecar))["tasks"]["a"]
        assert (waiting["state"], waiting["last_error"], waiting["error"]) == ("ready", f"Try {attempt}", None)
    await sidecar.nack(await sidecar.take(), error="The last")

    failed = (await show(sidecar))["tasks"]["a"]
    assert (failed["state"], failed["attempt"], "last_error" in failed) == ("failed", own, False)


@pytest.mark.parametrize(("when", "state"), [("ended", "done"), (" Finally", "failed")])
async def test_a_task_with_when_starts_after_failures_and_is_told_of_them(sidecar, when, state):
    await submit(sidecar, {"a": task(), "b": task(), "c": task("b"), "end": task("a", "b", "c", when=when)})
    taken = await take_all(sidecar, 2)
    await fail(sidecar, taken["b"])
    assert (await states(sidecar))["end"] == "waiting"
    await sidecar.ack(taken["a"], result=1)

    end = (await complete(sidecar, "end"))["end"]

    assert (end["results"], end["errors"]) == ({"a": 1}, {"b": "No ink", "c": "skipped"})
    assert ((await show(sidecar))["state"], "errors" in taken["a"]) == (state, False)


async def test_every_attempt_is_told_the_same_though_a_need_is_retried_meanwhile(sidecar):
    await submit(sidecar, {"a": task(), "end": task("a", when="finally")})
    await fail(sidecar, await sidecar.take())
    first = await sidecar.take()
    (await sidecar.post("/v1/runs/r/tasks/a/retry")).ok()
    await complete(sidecar, "a")
    await sidecar.nack(first, delay=0)

    again = (await complete(sidecar, "end"))["end"]

    assert (again["results"], again["errors"], (await show(sidecar))["state"]) == ({}, {"a": "No ink"}, "done")


async def test_cancel_rest_ends_the_losers_deliveries_unless_another_task_needs_them(sidecar):
    race = task("fast", "slow", "shared", "late", "later", quorum=1, cancel_rest=True)
    tasks = {"fast": task(), "slow": task(), "shared": task(), "late": task(delay="1d"), "later": task("late")}
    await submit(sidecar, tasks | {"race": race, "other": task("shared")})
    taken = await take_all(sidecar, 3)

    await sidecar.ack(taken["fast"], result=1)

    await until_states(sidecar, slow="cancelled", late="cancelled", later="cancelled", shared="running")
    (await sidecar.settle("ack", taken["slow"])).problem(409, "delivery_lost")
    await sidecar.ack(taken["shared"])
    assert (await complete(sidecar, "race", "other"))["race"]["results"] == {"fast": 1}
    assert (await show(sidecar))["state"] == "done"


async def test_an_ack_may_add_tasks_with_these_fields(fleet, sidecar):
    await submit(sidecar, {"plan": task()})
    added = {"book": task("plan", delay="1h", undo={"to": "work"}), "sign": MANUAL | {"timeout": "2h"}}
    await sidecar.ack(await sidecar.take(), tasks=added | {"tidy": task("plan", "sign", when="finally")})
    assert "extended_runs" in (await sidecar.get("/v1/namespace")).ok()["features"]

    await fleet.advance("1h")
    await complete(sidecar, "book")
    await fleet.advance("1h")

    assert (await complete(sidecar, "tidy"))["tidy"]["errors"] == {"sign": "timeout"}
    assert (await sidecar.take())["results"] == {"book": "book"}


async def test_a_failed_run_and_its_event_name_the_task_that_failed_it_and_not_a_tolerated_one(sidecar):
    tasks = {"spare": task(), "calm": task("spare", when="ended"), "key": task(), "b": task("key"), "c": task("b")}
    await submit(sidecar, tasks)
    taken = await take_all(sidecar, 2)
    await fail(sidecar, taken["spare"], "Never mind")
    await complete(sidecar, "calm")
    await fail(sidecar, taken["key"])

    error = 'The task "key" failed: No ink'
    assert (await show(sidecar))["error"] == error
    (event,) = await eventually(lambda: sidecar.events(types="sidecar.run.failed"))
    assert event["data"] == {"run": "r", "state": "failed", "task": "key", "error": error}


async def test_resolve_keeps_the_name_of_the_person(fleet, sidecar):
    await submit(sidecar, {"sign": MANUAL})
    path = "/v1/runs/r/tasks/sign"

    assert (await sidecar.post(f"{path}/resolve", {"outcome": "failed", "by": "Zoë"})).ok()["resolved_by"] == "Zoë"
    retried = (await sidecar.post(f"{path}/retry")).ok()

    assert ("resolved_by" in retried, retried["rejections"][0]["resolved_by"]) == (False, "Zoë")
    await until_audited(fleet, "task.failed")
    assert [it["resolved_by"] for it in await fleet.audit("task.failed")] == ["Zoë"]
    assert "'by'" in (await sidecar.post(f"{path}/resolve", {"by": ""})).problem(400)


async def test_a_retry_of_some_tasks_is_all_or_nothing_and_may_be_repeated(sidecar):
    await submit(sidecar, {"a": task(), "b": task(), "c": task("a"), "d": task("b")})
    for delivery in (await take_all(sidecar, 2)).values():
        await fail(sidecar, delivery)

    assert "'c' is skipped" in (await sidecar.post("/v1/runs/r/retry", {"tasks": ["a", "c"]})).problem(409)
    for tasks in ([], ["a", "z"], "a"):
        assert "'tasks'" in (await sidecar.post("/v1/runs/r/retry", {"tasks": tasks})).problem(400)
    assert (await show(sidecar))["state"] == "failed"
    for _ in range(2):
        (await sidecar.post("/v1/runs/r/retry", {"tasks": ["a"]}, headers={"Idempotency-Key": "k"})).ok()

    assert await states(sidecar) == {"a": "ready", "b": "failed", "c": "waiting", "d": "skipped"}


async def test_bad_fields_are_refused_by_name_in_a_run_and_in_an_ack(sidecar):
    await submit(sidecar, {"a": task()})
    held, features = await sidecar.take(), (await sidecar.get("/v1/namespace")).ok()["features"]

    for bad, status, cause in [
        (task(delay="soon"), 400, "'tasks.b.delay'"),
        (task(delay=-1), 400, "'tasks.b.delay'"),
        (task(timeout=0), 400, "'tasks.b.timeout'"),
        (task(max_attempts=0), 400, "'tasks.b.max_attempts'"),
        (MANUAL | {"max_attempts": 2}, 400, "'max_attempts'"),
        (task("a", when="always"), 400, "done, ended, finally"),
        (task(when="ended"), 400, "no 'needs'"),
        (task("a", when="ended", quorum=1), 400, "'quorum'"),
        (task("a", cancel_rest=True), 400, "'cancel_rest'"),
        (task(undo={}), 400, "'tasks.b.undo'"),
        (task(undo="refunds"), 400, "'tasks.b.undo'"),
        (task(undo={"to": "sidecar.x"}), 400, "'undo'"),
        (task(undo={"to": "work", "data": "x" * 600_000}), 413, "'undo' of task 'b'"),
    ]:
        assert cause in (await sidecar.post("/v1/runs", {"tasks": {"a": task(), "b": bad}})).problem(status)
        assert cause in (await sidecar.settle("ack", held, {"tasks": {"b": bad}})).problem(status)

    assert (await listed(sidecar), await states(sidecar)) == (["r"], {"a": "running"})
    assert (await sidecar.get("/v1/namespace")).ok()["features"] == features
