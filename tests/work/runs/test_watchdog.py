import asyncio
import itertools

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from tests.harness.waiting import eventually
from tests.work.runs.graphs import show, submit, task

QUICK = {"watchdog_tick": 0.05, "watchdog_stale": 0.6}


@pytest.fixture
async def sidecar(fleet):
    return await fleet.start("first", **QUICK)


@pytest.fixture
async def agent():
    """Answers status requests with `agent.answer`, and notes them in `agent.asked`."""

    async def status(request):
        server.asked.append(request.raw_path)
        return web.json_response(**server.answer)

    app = web.Application()
    app.router.add_get("/{path:.*}", status)
    async with TestServer(app, host="127.0.0.1") as server:
        server.asked, server.answer = [], {"data": {"status": "running"}}
        server.status_url = f"http://127.0.0.1:{server.port}/s/{{run}}/{{task}}?d={{delivery}}&e={{event}}"
        yield server


async def silent_delivery(sidecar, agent, **answer):
    agent.answer = answer or agent.answer
    await sidecar.subscribe(status_url=agent.status_url, backoff={"initial": 0})
    await submit(sidecar, {"a b?": task()}, id="r/1")
    return await sidecar.take()


async def test_only_the_dispatching_sidecar_asks_and_running_extends(fleet, sidecar, agent):
    await fleet.start("first", **QUICK)
    delivery = await silent_delivery(sidecar, agent)

    await eventually(lambda: len(agent.asked) >= 3)

    assert set(agent.asked) == {f"/s/r%2F1/a%20b%3F?d={delivery['id']}&e={delivery['event']['id']}"}
    (held,) = (await sidecar.get("/v1/deliveries")).ok()["deliveries"]
    assert held["expires_at"] > delivery["expires_at"]
    times = [record["time"] for record in await fleet.audit("delivery.probed")]
    assert all(later - earlier >= 600 for earlier, later in itertools.pairwise(times))


async def test_done_acks(sidecar, agent):
    await silent_delivery(sidecar, agent, data={"status": "Done", "ack": {"result": 7}, "other": 1})

    assert (await show(sidecar, "r/1", wait=10))["tasks"]["a b?"]["result"] == 7


@pytest.mark.parametrize(
    "answer", [{"data": {"status": "failed", "error": "x"}}, {"status": 404}], ids=["failed", "404"]
)
async def test_failed_and_404_dispatch_again(sidecar, agent, answer):
    await silent_delivery(sidecar, agent, **answer)

    assert (await sidecar.take())["attempt"] == 2


@pytest.mark.parametrize(
    "answer",
    [{"status": 500}, {"text": "<html>"}, {"data": {"status": "?"}}, {"data": {"status": "done", "ack": {"x": 1}}}],
    ids=["500", "not-json", "unknown-status", "bad-ack"],
)
async def test_suspicion_alone_never_ends_a_claim(sidecar, agent, answer):
    delivery = await silent_delivery(sidecar, agent, **answer)

    await eventually(lambda: len(agent.asked) >= 2)

    assert await sidecar.next() == []
    assert (await sidecar.ack(delivery))["duplicate"] is False


async def test_a_healthy_fleet_sees_no_status_request_and_no_stall(fleet, agent):
    sidecar, other = [await fleet.start(watchdog_tick=0.05, watchdog_stale=20) for _ in range(2)]
    delivery = await silent_delivery(sidecar, agent)

    for _ in range(20):
        (await other.settle("extend", delivery)).ok()
        await fleet.advance("2s")
        await asyncio.sleep(0.05)  # one tick of the watchdog
    await sidecar.ack(delivery)

    assert (agent.asked, await sidecar.events(types="sidecar.run.stalled")) == ([], [])


async def pause(sidecar):
    (await sidecar.post("/v1/subscriptions/work/pause")).ok()


async def open_the_breaker(sidecar):
    await sidecar.subscribe(breaker={"failures": 1, "cooldown": "1h"})
    await sidecar.nack(await sidecar.take(), delay=0)


async def empty_the_budget(sidecar):
    (await sidecar.put("/v1/budgets/b", {"limits": {"requests": {"rate": 1, "per": "1h"}}})).ok()
    (await sidecar.post("/v1/budgets/b/take")).ok()
    await sidecar.subscribe(budget="b")


async def delay(sidecar):
    await sidecar.nack(await sidecar.take(), delay="1h")


TROUBLES = {
    "no_subscriber": lambda sidecar: sidecar.delete("/v1/subscriptions/work"),
    "paused": pause,
    "breaker_open": open_the_breaker,
    "budget_empty": empty_the_budget,
    "silent_holder": lambda sidecar: sidecar.take(),
    "delayed": delay,
    "not_taken": lambda sidecar: sidecar.status(),
}


@pytest.mark.parametrize("reason", TROUBLES)
async def test_a_stalled_run_is_announced_with_its_task_and_the_reason(fleet, reason):
    sidecar = await fleet.start(watchdog_stale=20)
    await sidecar.subscribe()
    await submit(sidecar, {"stuck": task(), "approve": {"manual": True}})

    await TROUBLES[reason](sidecar)
    await fleet.advance("21s")

    (event,) = await eventually(lambda: sidecar.events(types="sidecar.run.stalled"))
    assert (event["run"], event["task"], event["data"]["reason"]) == ("r", "stuck", reason)
    assert (await show(sidecar))["stalled"]["reason"] == reason


async def test_a_stall_is_announced_once_until_the_run_moves_and_waiting_for_a_person_is_none(sidecar):
    async def stalled(flag="true"):
        return [run["id"] for run in (await sidecar.get("/v1/runs", stalled=flag)).ok()["runs"]]

    await sidecar.subscribe()
    await submit(sidecar, {"approve": {"manual": True}}, id="approval")
    await submit(sidecar, {"stuck": task()})
    assert (await eventually(stalled), await stalled("false")) == (["r"], ["approval"])
    await show(sidecar, wait=1.5)
    assert len(await sidecar.events(types="sidecar.run.stalled")) == 1

    delivery = await sidecar.take()

    async def has_stalled_again():
        return len(await sidecar.events(types="sidecar.run.stalled")) == 2

    await eventually(has_stalled_again)
    await sidecar.ack(delivery)
    assert await stalled() == []


async def test_running_never_shortens_a_claim_and_keeps_the_run_from_stalling(sidecar, agent):
    delivery = await silent_delivery(sidecar, agent)
    extended = (await sidecar.settle("extend", delivery, {"ttl": "2h"})).ok()

    await eventually(lambda: len(agent.asked) >= 3)

    assert (await sidecar.get("/v1/deliveries")).ok()["deliveries"][0]["expires_at"] == extended["expires_at"]
    assert await sidecar.events(types="sidecar.run.stalled") == []


async def test_the_reason_for_a_stall_is_the_present_one(sidecar):
    await sidecar.subscribe()
    await pause(sidecar)
    await submit(sidecar, {"stuck": task()})
    await eventually(lambda: sidecar.events(types="sidecar.run.stalled"))

    (await sidecar.post("/v1/subscriptions/work/resume")).ok()

    assert (await show(sidecar))["stalled"]["reason"] == "not_taken"
