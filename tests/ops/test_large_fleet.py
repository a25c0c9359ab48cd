"""What a call sets off does not grow with the fleet, and timers still outlive the sidecar that set them."""

import asyncio

import pytest

from sidecar.ops.metrics.service import MetricService
from tests.harness.waiting import eventually
from tests.work.leases.calls import acquire, path, release, until_waiting
from tests.work.state.calls import count_scripts

SIZE = 12


async def tick(*sidecars):
    for sidecar in sidecars:
        await sidecar.daemon.kernel.ticker.run_once()
    await asyncio.gather(*(sidecar.daemon.kernel.background.finish_errands(5) for sidecar in sidecars))


def by_duty(sidecars):
    standbys = [it for it in sidecars if it.daemon.kernel.timers.is_on_duty]
    return standbys, [it for it in sidecars if it not in standbys]


def ignore_timers(*sidecars):
    async def nothing():
        pass

    for sidecar in sidecars:
        sidecar.daemon.kernel.timers.run_once = nothing


def listen(sidecars, channel):
    hearers = set()
    for sidecar in sidecars:
        sidecar.daemon.kernel.signals.on(channel, lambda _, it=sidecar: hearers.add(it))
    return hearers


@pytest.fixture
async def crowd(fleet):
    """With a tick that comes only when the test makes it."""
    sidecars = [await fleet.start(tick=600) for _ in range(SIZE)]
    await tick(*sidecars)
    await tick(*sidecars)
    await sidecars[0].subscribe()
    return sidecars


async def delay_an_event(sidecar):
    await sidecar.publish()
    await sidecar.nack(await sidecar.take(), delay=0.3)


async def test_three_stand_by_and_one_that_leaves_is_replaced(crowd):
    standbys, (setter, taker, *_) = by_duty(crowd)
    hearers = listen(crowd, "timer_set")
    ignore_timers(setter, taker)
    await delay_an_event(setter)

    assert (await taker.take())["attempt"] == 2
    assert len(standbys) == 3
    assert hearers == set(standbys)

    await standbys[0].stop()
    crowd.remove(standbys[0])
    await tick(*crowd)
    assert len(by_duty(crowd)[0]) == 3


async def test_with_the_standbys_gone_too_any_tick_finds_the_timer(crowd):
    _, (setter, taker, ticking, *_) = by_duty(crowd)
    ignore_timers(*(it for it in crowd if it is not ticking))
    await delay_an_event(setter)
    taking = asyncio.create_task(taker.take())

    async def is_taken():
        await tick(ticking)
        return taking.done()

    await eventually(is_taken, interval=0.1)
    assert (await taking)["attempt"] == 2


async def test_only_standbys_ask_for_a_catch_up(fleet, crowd):
    standbys, others = by_duty(crowd)
    counts = [count_scripts(it) for it in others]
    async with fleet.jetstream() as jetstream:
        event = b'{"id": "e", "type": "job.ready", "agent": "killed"}'
        await jetstream.publish(fleet.namespace.subject("log.job.ready"), event)

    await tick(*others)
    await tick(standbys[0])

    assert (await others[0].take())["event"]["id"] == "e"
    assert sum(it["request_catch_up"] for it in counts) == 0


async def test_the_signals_travel_with_the_tick(crowd):
    worker, watcher, *_ = crowd
    scripts = count_scripts(worker)
    await worker.publish()
    await worker.work_off()
    assert not worker.daemon.services[MetricService].window._is_flush_due
    await tick(worker)

    assert (await watcher.get("/v1/signals")).ok()["processing_time"][0]["count"] == 1
    assert scripts["record_signals"] == 0


async def test_a_grant_is_told_to_all_only_if_a_repeat_of_its_call_waits(fleet):
    first, second, bystander = [await fleet.start() for _ in range(3)]
    hearers = listen([bystander], "answered")
    grant, calls = await acquire(first), []
    for sidecar, key in ((first, "alone"), (first, "twice"), (second, "twice")):
        calls.append(asyncio.create_task(sidecar.post(path(), {"wait": 50}, headers={"Idempotency-Key": key})))
        await until_waiting(first, len(calls))

    await release(first, grant)
    grant = (await calls[0]).ok()
    await bystander.daemon.kernel.nats.sync()
    assert not hearers

    await release(first, grant)
    assert (await calls[1]).ok() == (await calls[2]).ok()
    await eventually(lambda: hearers)
    await until_waiting(first, 0)
    async with fleet.redis_client() as redis:
        assert not await redis.exists(fleet.key("tickets:lease:lock"))
