"""An agent reads what it wrote, or was told of by a write, although the cache may be an hour old."""

import asyncio

import pytest

from sidecar.work.state.service import StateService
from sidecar.work.state.writes import Write
from tests.harness.faults import frozen, unavailable
from tests.harness.waiting import eventually
from tests.work.state.calls import configure, drop_pushes, hold_pushes, patch, path, put, replica, value


@pytest.fixture(params=["pull", "push"])
async def stale(request, fleet, sidecar):
    """A sidecar that has cached the key "k" at revision 1, and hears nothing from `sidecar`."""
    await put(sidecar, "k", 1)
    drop_pushes(sidecar)
    stale = await fleet.start("first", tick="1h", spaces__s__mode=request.param, spaces__s__max_staleness="1h")
    await eventually(lambda: "s" in stale.daemon.services[StateService].spaces.by_name)
    assert await value(stale, "k") == 1
    return stale


async def test_a_write_that_is_repeated_through_another_sidecar_is_read_there(sidecar, stale):
    for it in (sidecar, stale):
        assert (await it.put(path("k"), {"value": 2}, headers={"Idempotency-Key": "a"})).ok() == {"revision": 2}

    assert await value(stale, "k") == 2


async def test_a_refused_write_is_followed_by_a_read_of_what_refused_it(sidecar, stale):
    await put(sidecar, "k", 2)
    (await stale.put(path("k"), {"value": 0, "if_revision": 1})).problem(412)
    assert await value(stale, "k") == 2

    await put(sidecar, "k", 3)
    (await patch(stale, "k", incr={"n": 1})).problem(409)
    assert await value(stale, "k") == 3

    (await sidecar.delete(path("k"))).ok()
    (await stale.delete(path("k"))).problem(404)
    assert await value(stale, "k") is None


async def test_a_key_whose_write_has_an_unknown_outcome_is_not_read_from_the_cache(own_fleet):
    sidecar = await own_fleet.start(spaces__s__max_staleness="1h")
    await put(sidecar, "k", 1)
    await value(sidecar, "k")

    with frozen(own_fleet.redis):
        await unavailable(sidecar.put(path("k"), {"value": 2}))
        await unavailable(sidecar.get(path("k")))


async def test_a_late_push_does_not_bring_back_what_was_before_a_refusal(fleet, sidecar):
    await put(sidecar, "k", 1)
    mirror = await fleet.start(tick="1h", spaces__s__mode="push", spaces__s__max_staleness="1h")
    await value(mirror, "k")
    push = hold_pushes(sidecar)
    await put(sidecar, "k", 2)
    await put(sidecar, "k", 3)

    (await mirror.put(path("k"), {"value": 0, "if_revision": 1})).problem(412)
    await push(2)
    await eventually(lambda: replica(mirror).position.revision == 2)

    assert await value(mirror, "k") == 3


@pytest.mark.parametrize("script", ["tend_space", "read_changes"])
async def test_a_write_that_overtakes_a_fresh_start_is_read(fleet, sidecar, script):
    await configure(sidecar, history=1)
    await put(sidecar, "k", 1)
    reader = await fleet.start(tick="1h")
    state = reader.daemon.services[StateService]
    await value(reader, "other", max_staleness="1h")
    if script == "read_changes":
        await replica(reader).confirm(0)
        drop_pushes(sidecar)
        for number in range(3):
            await put(sidecar, "other", number)

    scripts, is_asking = reader.daemon.kernel.scripts, asyncio.Event()
    submit = scripts.submit

    def noting(submitted, *args):
        if submitted.name == script:
            is_asking.set()
        return submit(submitted, *args)

    async def read():
        await is_asking.wait()
        return await state.read("s", "k", 3600)

    async def write_and_read():
        await is_asking.wait()
        await state.write(Write("s", "k", value="2"), None)
        return await read()

    # The three calls must share a batch, which HTTP could not be relied on to bring about.
    scripts.submit = noting
    *_, item = await asyncio.gather(replica(reader).confirm(float("inf")), read(), write_and_read())

    assert b'"value":2' in item


@pytest.mark.parametrize("headers", [{}, {"Idempotency-Key": "a"}], ids=["duplicate", "replay"])
async def test_an_acks_state_is_read_where_the_ack_was_refused_or_repeated(sidecar, stale, headers):
    await sidecar.subscribe()
    await sidecar.publish()
    delivery, write = await sidecar.take(), {"space": "s", "key": "k", "value": 3}
    await put(sidecar, "k", 2)

    (await stale.settle("ack", delivery, {"state": [write | {"if_revision": 1}]})).problem(412)
    assert await value(stale, "k") == 2

    for it in (sidecar, stale):
        assert (await it.settle("ack", delivery, {"state": [write]}, headers=headers)).ok()["revisions"] == [3]
    assert await value(stale, "k") == 3
