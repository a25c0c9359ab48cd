"""How a worker learns that its delivery is lost, and steps over streams and callbacks."""

import asyncio

import pytest
from aiohttp import web

from tests.harness.waiting import eventually
from tests.ops.traces.receiver import serving
from tests.work.runs.graphs import show, submit, task
from tests.work.steps.calls import call, states, step, suspend


def watch(sidecar, delivery, **query):
    return sidecar.get(f"/v1/deliveries/{delivery['id']}", **query)


@pytest.mark.parametrize("loss", ["cancel", "replace", "ack", "nack", "suspend", "delete"])
async def test_watchers_at_every_sidecar_hear_of_a_loss_at_once(fleet, loss):
    sidecars = [await fleet.start(name, tick="1h") for name in "abc"]
    first = sidecars[0]
    await first.subscribe(ack_timeout=60)
    await submit(first, {"a": task()})
    delivery = await first.take()
    assert (await watch(first, delivery, wait=0.05)).ok() == {"state": "claimed"}
    watches = asyncio.gather(*(watch(it, delivery, wait=50) for it in sidecars * 2))
    await eventually(lambda: all(it.daemon.kernel.waiters.topics() for it in sidecars))
    if loss == "replace":
        await fleet.advance(60)
        await first.until_status(in_flight=0)
        assert (await watch(first, delivery)).ok() == {"state": "expired"}
    await {
        "cancel": lambda: first.post("/v1/runs/r/cancel"),
        "replace": first.take,
        "ack": lambda: first.ack(delivery),
        "nack": lambda: first.nack(delivery),
        "suspend": lambda: suspend(first, delivery, "nap", sleep="1h"),
        "delete": lambda: first.delete("/v1/subscriptions/work"),
    }[loss]()
    for reply in await asyncio.wait_for(watches, 10):
        reply.problem(409, "delivery_lost")


async def test_what_is_no_deliverys_id_is_not_found(sidecar):
    (await watch(sidecar, {"id": "e1"})).problem(404)
    (await call(sidecar, {"id": "e1"}, "a", result=1)).problem(404)
    (await watch(sidecar, {"id": "0" * 32})).problem(409, "delivery_lost")


@pytest.mark.parametrize("notices", [False, True])
async def test_a_stream_tells_of_a_cancel_only_if_asked(sidecar, other, notices):
    await sidecar.subscribe()
    await submit(sidecar, {"a": task()})
    async with sidecar.stream("/v1/subscriptions/work/stream", notices=notices or None) as stream:
        await suspend(other, (await stream.next())["data"], "nap", sleep=0.01)
        woken = (await stream.next())["data"]
        assert states(woken) == {"nap": "done"}
        (await other.post("/v1/runs/r/cancel")).ok()
        if notices:
            lost = await stream.next()
            assert (lost["event"], lost["data"]) == ("lost", {"id": woken["id"], "reason": "cancelled"})
        await other.publish(id="next")
        assert (await stream.next())["data"]["event"]["id"] == "next"


async def test_a_stream_tells_of_an_expiry(sidecar):
    await sidecar.subscribe(ack_timeout=0.3, max_attempts=1)
    await sidecar.publish()
    async with sidecar.stream("/v1/subscriptions/work/stream", notices=True) as stream:
        delivery = (await stream.next())["data"]
        assert (await stream.next())["data"] == {"id": delivery["id"], "reason": "expired"}


@pytest.mark.parametrize("status", [200, 202, 500])
async def test_whatever_a_callback_answers_after_it_has_suspended_counts_for_nothing(sidecar, status):
    attempts = []

    async def handle(request):
        delivery = await request.json()
        attempts.append(delivery["attempt"])
        paid = await step(sidecar, delivery, "paid", result=len(attempts))
        if (await call(sidecar, delivery, "nap", sleep=0.1)).status == 202:
            return web.Response(status=status)
        return web.json_response(paid["result"])

    async with serving("/work", handle) as url:
        await sidecar.subscribe(callback={"url": f"{url}/work"})
        await submit(sidecar, {"a": task()})
        run = await show(sidecar, wait=10)
    assert (run["tasks"]["a"]["result"], attempts) == (1, [1, 1])
