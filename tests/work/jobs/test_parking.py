"""An ack with a job."""

import pytest

from tests.harness.waiting import eventually
from tests.work.jobs.calls import all_read, announced, ended, hook, job, register, start
from tests.work.runs.graphs import show, submit, task


async def park(sidecar, id="j", **fields):
    delivery = await sidecar.take()
    await sidecar.ack(delivery, job={"provider": "openai", "id": id, **fields})
    return delivery


@pytest.mark.parametrize("webhook_first", [False, True])
async def test_the_job_completes_the_task_with_its_data(fleet, sidecar, webhook_first):
    await sidecar.subscribe(types=[], ack_timeout="1m")
    await submit(sidecar, {"embed": task(), "index": task("embed")})
    if webhook_first:
        await hook(sidecar, ended("j"))
        await all_read(sidecar)
    delivery = await park(sidecar)
    if not webhook_first:
        await fleet.advance("2m")
        assert await sidecar.next() == []
        assert {"backlog": 0, "in_flight": 0, "parked": 1}.items() <= (await sidecar.status()).items()
        embed = (await show(sidecar))["tasks"]["embed"]
        assert (embed["state"], embed["job"]) == ("running", {"provider": "openai", "id": "j"})
        await hook(sidecar, ended("j"))

    index = await sidecar.take()
    (event,) = await announced(sidecar)
    assert index["results"] == {"embed": event["data"]}
    assert (event["run"], event["task"], event["cause"]) == ("r", "embed", delivery["event"]["id"])
    assert (await sidecar.ack(delivery, job={"provider": "openai", "id": "j"}))["duplicate"]
    await sidecar.ack(index)
    assert (await show(sidecar))["state"] == "done"
    assert (await sidecar.status())["parked"] == 0


async def test_a_failed_job_fails_the_task_which_can_be_retried(sidecar):
    await sidecar.subscribe(types=[])
    await submit(sidecar, {"embed": task(), "index": task("embed")})
    await park(sidecar)
    await hook(sidecar, ended("j", "batch.expired"))
    run = await show(sidecar, wait=10)
    embed = run["tasks"]["embed"]
    assert (run["state"], embed["state"], embed["result"]["outcome"]) == ("failed", "failed", "expired")
    assert "expired" in embed["error"]

    (await sidecar.post("/v1/runs/r/retry")).ok()
    await sidecar.ack(await sidecar.take())
    assert (await sidecar.take())["results"] == {"embed": None}


@pytest.mark.parametrize("is_task", [False, True])
async def test_retry_at_the_deadline_dispatches_again_until_the_attempts_are_used_up(sidecar, is_task):
    await sidecar.subscribe(max_attempts=2)
    await (submit(sidecar, {"embed": task()}) if is_task else sidecar.publish())
    first, second = [await park(sidecar, id, deadline=0.1, on_timeout="retry") for id in "ab"]
    assert (second["event"]["id"], second["attempt"]) == (first["event"]["id"], 2)
    (letter,) = await eventually(sidecar.dead)
    assert "timed_out" in letter["error"]
    assert [it["type"] for it in await announced(sidecar, 2)] == ["sidecar.job.timed_out"] * 2
    assert not is_task or (await show(sidecar))["state"] == "failed"


async def test_a_parked_event_keeps_its_place_in_an_order_and_frees_the_agent(sidecar):
    await sidecar.subscribe(order="subject", max_in_flight=1)
    for id, subject in (("a1", "a"), ("a2", "a"), ("b1", "b")):
        await sidecar.publish(id=id, subject=subject)
    await park(sidecar)
    assert await sidecar.work_off() == ["b1"]
    await sidecar.subscribe(order="strict")
    assert await sidecar.next(wait=0.2) == []
    await hook(sidecar, ended("j", "batch.failed"))
    assert (await sidecar.take())["event"]["id"] == "a2"


async def test_an_ack_that_fails_registers_no_job(sidecar):
    await sidecar.subscribe()
    await sidecar.publish()
    write = {"space": "s", "key": "k", "value": 1, "if_revision": 5}
    body = {"job": {"provider": "openai", "id": "j"}, "state": [write]}
    (await sidecar.settle("ack", await sidecar.take(), body)).problem(412)
    (await sidecar.get("/v1/jobs/openai/j")).problem(404)


@pytest.mark.parametrize("interruption", ["cancel", "resolve", "delete"])
async def test_a_job_outlives_what_was_parked_on_it(sidecar, interruption):
    await sidecar.subscribe(types=[])
    await submit(sidecar, {"embed": task()})
    await register(sidecar)
    await park(sidecar)
    if interruption == "delete":
        (await sidecar.delete("/v1/subscriptions/work")).ok()
        await sidecar.subscribe(types=[])
        await sidecar.ack(await sidecar.take(), result="by hand")
    elif interruption == "resolve":
        (await sidecar.post("/v1/runs/r/tasks/embed/resolve", {"outcome": "done", "result": "by hand"})).ok()
    else:
        (await sidecar.post("/v1/runs/r/cancel")).ok()
    before = await show(sidecar)
    await hook(sidecar, ended("j"))
    assert (await job(sidecar, wait=10))["outcome"] == "succeeded"
    assert await show(sidecar) == before
    assert {"backlog": 0, "parked": 0}.items() <= (await sidecar.status()).items()


async def test_a_run_is_stalled_by_a_job_only_after_its_sla(fleet, provider):
    sidecar = await start(fleet, provider, watchdog_stale=0.5)
    await sidecar.subscribe(types=[])
    await submit(sidecar, {"embed": task()})
    await park(sidecar, sla=1.5)
    (stalled,) = await announced(sidecar, types="sidecar.run.stalled")
    assert stalled["data"]["reason"] == (await show(sidecar))["stalled"]["reason"] == "job_late"
    assert stalled["time"] >= (await job(sidecar))["sla_at"]


async def test_a_retry_may_not_park_on_the_job_that_timed_out(sidecar):
    await sidecar.subscribe()
    await sidecar.publish()
    await park(sidecar, deadline=0.1, on_timeout="retry")
    again = await sidecar.take()
    (await sidecar.settle("ack", again, {"job": {"provider": "openai", "id": "j"}})).problem(409, "job_timed_out")
    await sidecar.ack(again, job={"provider": "openai", "id": "new"})
