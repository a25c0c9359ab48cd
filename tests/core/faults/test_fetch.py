"""A delivery that never reaches its agent costs no attempt."""

import asyncio

import pytest

from tests.harness.faults import crash, insist, unavailable


@pytest.fixture
async def wired(fleet, wires, other):
    """A sidecar that has yet to fetch the one event that is queued, which has a single attempt."""
    await other.subscribe(max_attempts=1)
    await other.publish(id="e")
    return await fleet.start(**wires.urls)


async def assert_offered_again_at_no_cost(sidecar):
    (delivery,) = (await insist(lambda: sidecar.post("/v1/subscriptions/work/next", wait=15))).ok()["deliveries"]
    assert (delivery["event"]["id"], delivery["attempt"]) == ("e", 1)


@pytest.mark.parametrize("fault", ["silence", "cut", "crash"])
async def test_a_claim_whose_reply_is_lost_goes_back(fleet, wires, wired, other, fault):
    trap = wires.trap("after claim")
    claiming = asyncio.create_task(unavailable(wired.post("/v1/subscriptions/work/next")))
    await trap.sprung()
    if fault == "crash":
        await crash(fleet.redis)
    if fault != "silence":
        wires.redis.cut()
    await claiming

    await assert_offered_again_at_no_cost(other)


@pytest.mark.parametrize("fault", ["silence", "cut"])
async def test_a_claim_whose_fetch_fails_goes_back(wires, wired, other, fault):
    trap = wires.nats.trap(b"DIRECT.GET.sidecar_")
    claiming = asyncio.create_task(unavailable(wired.post("/v1/subscriptions/work/next")))
    await trap.sprung()
    if fault == "cut":
        wires.nats.block()
    await claiming

    await assert_offered_again_at_no_cost(other)


async def test_a_claim_whose_caller_leaves_meanwhile_goes_back(wires, wired, other):
    trap = wires.trap("after claim")
    claiming = asyncio.create_task(wired.next())
    await trap.sprung()
    claiming.cancel()

    await assert_offered_again_at_no_cost(other)


async def test_the_leader_is_asked_when_a_direct_get_misses(wires, wired):
    wires.nats.rewrites[b"$JS.API.DIRECT"] = b"nobody.answers"

    assert (await wired.take())["event"]["id"] == "e"


async def test_an_event_deleted_from_the_log_becomes_a_dead_letter(fleet, wired, other):
    await other.publish_many(20, prefix="kept")
    async with fleet.jetstream() as jetstream:
        await jetstream.delete_msg(fleet.namespace.stream("log"), 1)

    first = (await insist(lambda: wired.post("/v1/subscriptions/work/next", wait=10))).ok()["deliveries"]
    assert [delivery["event"]["id"] for delivery in first] == ["kept0"]
    (letter,) = await wired.dead()
    assert letter["event"]["id"] == "e" and "no longer has" in letter["error"]
    (await wired.post(f"/v1/dead/{letter['id']}/retry")).problem(409, "not_retryable")
    assert await wired.is_ready()
