"""Work of many scripts whose sidecar is killed between two of them. `other` is there throughout, of any release."""

import asyncio

import aiohttp
import pytest

from tests.harness.relay import Relay, script


async def _kill_amid(fleet, name, call):
    """Lets the first call of this script run, and no later one."""
    async with Relay(fleet.redis) as relay:
        victim = await fleet.spawn("victim", redis_url=relay.url)
        await victim.publish("warm.up")  # so that it has the subscriptions
        trap = relay.trap(script(name), b"")
        calling = asyncio.create_task(call(victim))
        await trap.sprung()
        victim.kill()
    with pytest.raises(aiohttp.ClientError):
        await calling


async def check_a_wide_admit(fleet, other):
    names = [f"s{number:02}" for number in range(70)]
    for name in names:
        await other.subscribe(name, start="new", order="strict" if name.endswith("9") else "none")

    await _kill_amid(fleet, "admit", lambda victim: victim.publish_many(10))

    ids, taken = [f"e{number}" for number in range(10)], []
    for _ in ids:  # acked at once, so that one queued again would come again
        taken.append(await other.take(names[0]))
        await other.ack(taken[-1])
    assert [it["event"]["id"] for it in taken] == ids
    await other.until_status(names[-1], backlog=10)
    listed = (await other.get("/v1/subscriptions", limit=100)).ok()["subscriptions"]
    assert [it["backlog"] for it in listed] == [0, *[10] * 69]
    assert await other.work_off(names[9]) == ids


async def check_a_change_of_order(fleet, other):
    await other.subscribe()
    await other.publish_many(1000, subject="early")
    await other.publish(id="first", subject="late")

    await _kill_amid(fleet, "put_subscription", lambda victim: victim.subscribe(order="subject"))
    await other.publish(id="second", subject="late")
    await fleet.start("successor")
    await fleet.advance("5s")

    taken = [await other.take(wait=20) for _ in range(2)]
    assert [it["event"]["id"] for it in taken] == ["e0", "first"]
    assert await other.next() == []
    await other.ack(taken[1])
    assert (await other.take())["event"]["id"] == "second"
    await other.until_status(backlog=999, backfilling=False)
