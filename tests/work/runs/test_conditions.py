"""Steering that is conditional on what the caller saw, and what a task keeps of its failures."""

import asyncio

import pytest

from tests.harness.waiting import eventually
from tests.work.runs.graphs import show, states, submit, take_all, task

MANUAL = {"manual": True}


async def one(sidecar, name):
    return (await sidecar.get(f"/v1/runs/r/tasks/{name}")).ok()


async def reject(sidecar, name, error="No."):
    return (await sidecar.post(f"/v1/runs/r/tasks/{name}/resolve", {"outcome": "failed", "error": error})).ok()


async def refusal(sidecar, route, **query):
    before = await show(sidecar)
    reply = await sidecar.post(f"/v1/runs/r/{route}", **query)
    reply.problem(409, "run_conflict")
    assert await show(sidecar) == before
    return reply.json["detail"]


async def test_a_task_that_was_reopened_or_claimed_meanwhile_is_not_resolved(sidecar):
    await submit(sidecar, {"sign": MANUAL, "other": MANUAL, "draft": task()})
    seen = {it["task"]: it["version"] for it in (await sidecar.get("/v1/approvals")).ok()["approvals"]}
    queued = (await one(sidecar, "draft"))["version"]
    assert seen["sign"] == (await one(sidecar, "sign"))["version"] != seen["other"]

    rejected = (await reject(sidecar, "sign"))["version"]
    assert "is now failed" in await refusal(sidecar, "tasks/sign/resolve", if_version=seen["sign"])
    (await sidecar.post("/v1/runs/r/tasks/sign/retry", if_version=rejected)).ok()
    assert "is now ready" in await refusal(sidecar, "tasks/sign/resolve", if_version=seen["sign"])
    await reject(sidecar, "sign")
    assert "has changed" in await refusal(sidecar, "tasks/sign/retry", if_version=rejected)
    await sidecar.take()
    assert "is now running" in await refusal(sidecar, "tasks/draft/resolve", if_version=queued)

    assert (await sidecar.post("/v1/runs/r/tasks/other/resolve", if_version=seen["other"])).ok()["state"] == "done"


async def test_a_later_run_with_the_same_id_is_left_alone(fleet, sidecar):
    run = await submit(sidecar, {"sign": MANUAL})
    sign = await one(sidecar, "sign")
    (await sidecar.post("/v1/runs/r/cancel", if_version=run["version"])).ok()
    await fleet.advance("400d")

    async def is_gone():
        return (await sidecar.get("/v1/runs/r")).status == 404

    await eventually(is_gone)
    await submit(sidecar, {"sign": MANUAL})
    for route, seen in {"cancel": run, "retry": run, "tasks/sign/resolve": sign, "tasks/sign/retry": sign}.items():
        assert "Another run has taken this id" in await refusal(sidecar, route, if_version=seen["version"])


async def test_a_retry_reopens_no_rejection_that_its_caller_has_not_seen(sidecar):
    await submit(sidecar, {"a": MANUAL, "b": MANUAL})
    await reject(sidecar, "a")
    seen = {"if_version": (await show(sidecar))["version"], "if_failed": 1}
    await reject(sidecar, "b")
    assert "from 1 to 2" in await refusal(sidecar, "retry", **seen)

    (await sidecar.post("/v1/runs/r/retry", **seen | {"if_failed": 2})).ok()
    await reject(sidecar, "b")
    assert "has been retried" in await refusal(sidecar, "retry", **seen)
    assert "has been retried" in await refusal(sidecar, "cancel", if_version=seen["if_version"])


@pytest.mark.parametrize("query", [{"if_version": ""}, {"if_version": "7"}, {"if_failed": ""}, {"if_failed": "-1"}])
async def test_a_condition_that_cannot_be_read_is_not_ignored(sidecar, query):
    await submit(sidecar, {"a": MANUAL})
    await reject(sidecar, "a")
    (await sidecar.post("/v1/runs/r/retry", **query)).problem(400, "invalid_request")
    assert await states(sidecar) == {"a": "failed"}


async def test_the_last_rejections_outlast_retries(sidecar):
    await submit(sidecar, {"sign": MANUAL, "draft": task()})
    reasons = [f'No. {n} has "state":"done"' for n in range(12)]
    for reason in reasons:
        await reject(sidecar, "sign", reason)
        (await sidecar.post("/v1/runs/r/retry")).ok()

    sign = await one(sidecar, "sign")
    assert [(it["agent"], it["error"]) for it in sign["rejections"]] == [("first", it) for it in reasons[2:]]
    assert (sign["state"], sign["error"], sign["rejections_omitted"]) == ("ready", None, 2)
    assert (await sidecar.get("/v1/approvals")).ok()["approvals"][0]["last_rejection"] == sign["rejections"][-1]
    await sidecar.ack(await sidecar.take(), tasks={"send": task("sign")})
    assert (await states(sidecar))["send"] == "waiting"


async def test_one_task_is_retried_whether_or_not_its_dead_letter_is_left(sidecar):
    await submit(sidecar, {"a": task(), "b": task(), "sign": MANUAL, "after": task("a")})
    for delivery in (await take_all(sidecar, 2)).values():
        await sidecar.nack(delivery, outcome="dead", error="No ink")
    await reject(sidecar, "sign")
    (await sidecar.delete(f"/v1/dead/{(await one(sidecar, 'a'))['dead_letter']}")).ok()
    assert "is skipped" in await refusal(sidecar, "tasks/after/retry")
    (await sidecar.post("/v1/runs/r/tasks/absent/retry")).problem(404, "not_found")

    for name in "ab":
        assert (await sidecar.post(f"/v1/runs/r/tasks/{name}/retry")).ok()["state"] == "ready"
    assert await states(sidecar) == {"a": "ready", "b": "ready", "sign": "failed", "after": "waiting"}
    assert (set(await take_all(sidecar, 2)), await sidecar.dead()) == ({"a", "b"}, [])
    (await sidecar.post("/v1/runs/r/cancel")).ok()
    assert "cancelled" in await refusal(sidecar, "tasks/sign/retry")


async def test_a_run_that_is_done_without_a_task_does_not_retry_it(sidecar):
    await submit(sidecar, {"a": MANUAL, "b": MANUAL, "end": MANUAL | {"needs": ["a", "b"], "quorum": 1}})
    await reject(sidecar, "a")
    for name in ("b", "end"):
        (await sidecar.post(f"/v1/runs/r/tasks/{name}/resolve")).ok()
    assert "done without" in await refusal(sidecar, "tasks/a/retry")


async def test_a_task_shows_why_it_waits_for_another_attempt_until_it_ends(fleet, sidecar):
    await submit(sidecar, {"a": task()})
    await sidecar.nack(await sidecar.take(), error="No ink", delay="1h")
    waiting = await one(sidecar, "a")
    failure = waiting["last_failure"]
    assert (waiting["state"], waiting["error"]) == ("ready", None)
    assert (failure["attempt"], failure["agent"], failure["error"]) == (1, "first", "No ink")
    assert waiting["retry_at"] > failure["at"]

    await fleet.advance("61m")
    await sidecar.nack(await sidecar.take(), outcome="busy", delay=0)
    delivery = await sidecar.take()
    running = await one(sidecar, "a")
    assert (running["last_failure"], "retry_at" in running) == (failure, False)
    await sidecar.ack(delivery)
    assert "last_failure" not in await one(sidecar, "a")


async def test_a_listed_run_names_a_task_that_is_still_failed(sidecar):
    async def failure():
        return (await sidecar.get("/v1/runs")).ok()["runs"][0]["failure"]

    await submit(sidecar, {"a": MANUAL, "b": MANUAL, "after": task("a")})
    assert await failure() is None
    await reject(sidecar, "b", "First")
    await reject(sidecar, "a", "Second")
    assert await failure() == {"task": "b", "error": "First"}
    (await sidecar.post("/v1/runs/r/tasks/b/retry")).ok()
    assert await failure() == {"task": "a", "error": "Second"}
    (await sidecar.post("/v1/runs/r/retry")).ok()
    assert await failure() is None


async def test_runs_are_found_by_a_part_of_their_id(sidecar):
    async def found(**query):
        page = (await sidecar.get("/v1/runs", **query)).ok()
        ids = [it["id"] for it in page["runs"]]
        return ids + await found(**query | {"cursor": page["cursor"]}) if page["cursor"] else ids

    for id in ("Report-1", "100%", "old-report"):
        await submit(sidecar, {"a": MANUAL}, id)
    (await sidecar.post("/v1/runs/old-report/cancel")).ok()
    for _ in range(11):
        await asyncio.gather(*(sidecar.post("/v1/runs", {"tasks": {"a": MANUAL}}) for _ in range(100)))
    await submit(sidecar, {"a": MANUAL}, "report-2")

    assert await found(contains="REPORT", limit=2) == ["report-2", "old-report", "Report-1"]
    assert await found(contains="report", state="cancelled") == ["old-report"]
    assert (await found(contains="%"), await found(contains=".")) == (["100%"], [])


async def test_what_is_done_for_a_delivery_is_audited_under_its_run(sidecar):
    await submit(sidecar, {"a": task()})
    delivery = await sidecar.take()
    id = delivery["id"]
    (await sidecar.post("/v1/leases/l", {"delivery": id})).ok()
    claim = (await sidecar.post("/v1/once/k", {"delivery": id})).ok()
    (await sidecar.post("/v1/once/k/release", {"token": claim["token"]})).ok()
    claim = (await sidecar.post("/v1/once/k")).ok()
    (await sidecar.post("/v1/once/k/release", {"token": claim["token"]})).ok()
    claim = (await sidecar.post("/v1/once/k", {"delivery": id})).ok()
    (await sidecar.put("/v1/state/s/k", {"value": 1}, delivery=id)).ok()
    (await sidecar.patch("/v1/state/s/p", {"incr": {"n": 1}}, delivery=id)).ok()
    (await sidecar.put("/v1/state/s/unrelated", {"value": 1})).ok()
    await sidecar.ack(delivery, state=[{"space": "s", "key": "k", "value": 2}])
    (await sidecar.post("/v1/once/late", {"delivery": id})).problem(409, "delivery_lost")
    (await sidecar.delete("/v1/state/s/k", delivery=id)).problem(409, "delivery_lost")
    (await sidecar.post("/v1/once/k/done", {"token": claim["token"]})).ok()

    async def records():
        found = (await sidecar.get("/v1/audit", run="r")).ok()["records"]
        return found[-1:] and found[-1]["action"] == "once.done" and found

    found = [it for it in await eventually(records) if it["action"].startswith(("lease", "once", "state"))]
    assert {it["task"] for it in found} == {"a"}
    assert [it["action"] for it in found] == [
        "lease.granted",
        *("once.claimed", "once.released", "once.claimed"),
        *["state.written"] * 3,
        "lease.released",
        "once.done",
    ]
