import pytest

from sidecar.core import timing
from tests.harness.faults import frozen
from tests.harness.relay import Relay
from tests.work.leases.calls import acquire, line_up, path, release, seconds, show, until_waiting

HOLD = path(verb="hold")


async def granted(stream):
    event = await stream.next()
    assert event["event"] == "granted", event
    return event["data"]


async def lost(stream):
    """The reason, once the stream has ended."""
    event = await stream.next()
    assert (event["event"], await stream.next()) == ("lost", None)
    return event["data"]["reason"]


@pytest.fixture
def short_holds(monkeypatch):
    monkeypatch.setattr(timing, "HOLD_RENEW_SECONDS", 0.1)
    monkeypatch.setattr(timing, "HOLD_SECONDS", 3.0)


async def test_a_lease_is_held_for_as_long_as_the_connection_lasts(short_holds, sidecar, other):
    async with sidecar.stream(HOLD) as stream:
        grant = await granted(stream)

        refusal = await other.post(path(), {"wait": 3.1})

        refusal.problem(409, "lease_held")
        assert seconds(refusal.json["holders"][0]["expires_at"]) > seconds(grant["expires_at"])


async def test_closing_the_connection_releases_the_lease(sidecar, other):
    async with sidecar.stream(HOLD) as stream:
        grant = await granted(stream)
        waiter = await line_up(other)

    await waiter
    assert seconds((await show(other))["holders"][0]["since"]) < seconds(grant["expires_at"])


async def test_a_hold_waits_its_turn_with_the_headers_sent(sidecar, other):
    first = await acquire(other)
    async with sidecar.stream(HOLD, wait=30) as stream:
        await until_waiting(other, 1)

        await release(other, first)

        assert (await granted(stream))["fence"] > first["fence"]


async def test_a_refused_hold_is_a_409_or_after_a_wait_an_error_event(sidecar, other):
    await acquire(other)

    (await sidecar.get(HOLD)).problem(409, "lease_held")
    async with sidecar.stream(HOLD, wait="50ms") as stream:
        event = await stream.next()
        assert (event["event"], event["data"]["code"], await stream.next()) == ("error", "lease_held", None)


async def test_a_hold_that_is_closed_while_it_waits_leaves_the_line(sidecar, other):
    await acquire(other)
    async with sidecar.stream(HOLD, wait=60):
        await until_waiting(other, 1)

    await until_waiting(other, 0)


async def test_the_holder_hears_of_a_break(sidecar, other):
    async with sidecar.stream(HOLD, permits=2) as one, other.stream(HOLD, permits=2) as two:
        await granted(one), await granted(two)

        await other.delete(path())

        assert [await lost(one), await lost(two)] == ["broken", "broken"]


async def test_a_hold_ends_at_max_hold(sidecar, other):
    async with sidecar.stream(HOLD, max_hold="300ms") as stream:
        await granted(stream)

        assert await lost(stream) == "expired"
        await acquire(other, wait=10)


async def test_a_hold_ends_with_its_delivery(sidecar, other):
    await sidecar.subscribe()
    await sidecar.publish()
    delivery = await sidecar.take()
    async with sidecar.stream(HOLD, delivery=delivery["id"]) as stream:
        await granted(stream)

        await other.ack(delivery)

        assert await lost(stream) == "released"


async def test_the_holder_is_told_while_redis_is_still_frozen(short_holds, own_fleet):
    sidecar = await own_fleet.start()
    async with sidecar.stream(HOLD) as stream:
        await granted(stream)

        with frozen(own_fleet.redis):
            assert await lost(stream) == "backend_unavailable"


async def test_a_holder_and_a_waiter_outlast_a_short_outage(fleet, other):
    async with Relay(fleet.redis) as relay:
        wired = await fleet.start(redis_url=relay.url)
        async with wired.stream(HOLD) as holder, wired.stream(HOLD, wait=50) as waiter:
            grant = await granted(holder)
            await until_waiting(other, 1)

            relay.block()
            await wired.until_closed("Redis")
            relay.unblock()
            await wired.until_ready()

            assert await release(other, grant)
            assert await lost(holder) == "released"
            await granted(waiter)


async def test_a_shutdown_tells_the_holder_and_frees_the_lease(fleet, other):
    leaving = await fleet.spawn()
    async with leaving.stream(HOLD) as stream:
        await granted(stream)

        leaving.terminate()

        assert await lost(stream) == "draining"
    assert await leaving.exit_code() == 0
    await acquire(other)
