import asyncio
import time

import pytest

from sidecar.work.state.service import StateService
from tests.harness.faults import crash, frozen, insist, unavailable
from tests.harness.waiting import eventually
from tests.work.state.calls import (
    configure,
    count_scripts,
    drop_pushes,
    hold_pushes,
    local,
    next_event,
    path,
    put,
    replica,
    until_value,
    value,
)


async def until_diverged(sidecar):
    async def divergences():
        return (await local(sidecar))["divergences"]

    return await eventually(divergences)


async def test_pull_goes_to_the_store_unless_staleness_is_allowed(sidecar, other):
    await put(sidecar, "k", 1)
    assert await value(other, "k", max_staleness="1h") == 1
    await put(sidecar, "k", 2)

    assert [await value(other, "k", max_staleness="1h"), await value(other, "k")] == [1, 2]
    await put(other, "k", 3)
    assert await value(other, "k", max_staleness="1h") == 3


async def test_push_answers_from_memory_and_is_kept_current(fleet, sidecar):
    assert (await configure(sidecar, mode="Push"))["max_staleness"] == 15
    await put(sidecar, "k", 1)
    reader = await fleet.start(tick="1h", spaces__s__mode="push")
    assert [await value(reader, key) for key in ("k", "new")] == [1, None]
    counts = count_scripts(reader)

    await put(sidecar, "new", 2)
    await put(sidecar, "never read", 3)
    (await sidecar.delete(path("k"))).ok()

    await until_value(reader, "k", None)
    assert [await value(reader, key) for key in ("new", "never read")] == [2, 3]
    assert (counts["read_state"], counts["read_changes"]) == (0, 0)
    assert (await value(reader, "new", max_staleness=0), counts["read_state"]) == (2, 1)


@pytest.mark.parametrize("mode", ["pull", "push"])
async def test_a_read_is_never_older_than_allowed_even_if_no_push_arrives(fleet, sidecar, mode):
    reader = await fleet.start(tick="1h", spaces__s__mode=mode, spaces__s__max_staleness=0.2)
    drop_pushes(sidecar)
    written_by = []

    for number in range(80):
        await put(sidecar, "k", number)
        written_by.append(time.monotonic())
        await asyncio.sleep(0.01)
        asked_at = time.monotonic()
        seen = await value(reader, "k")
        assert seen == number or written_by[seen + 1] >= asked_at - 0.2

    assert (await local(reader))["hits"] > 0


@pytest.mark.parametrize("mode", ["pull", "push"])
async def test_a_cached_key_expires_on_time(fleet, sidecar, mode):
    reader = await fleet.start(tick="1h", spaces__s__mode=mode, spaces__s__max_staleness="1h")
    drop_pushes(sidecar)
    await put(sidecar, "k", 1, ttl=3)

    assert await value(reader, "k") == 1

    await until_value(reader, "k", None)


@pytest.mark.parametrize("beat", ["tick", "watchdog_tick"])
async def test_divergence_is_found_repaired_and_counted(fleet, sidecar, beat):
    reader = await fleet.start(spaces__s__mode="push", spaces__s__max_staleness="1h", **{"tick": "1h", beat: 0.2})
    await put(sidecar, "k", 1)
    await until_value(reader, "k", 1)
    drop_pushes(sidecar)

    await put(sidecar, "k", 2)

    await until_value(reader, "k", 2)
    assert await until_diverged(reader) == 1


async def test_a_push_that_is_only_late_or_out_of_order_is_no_divergence(fleet, sidecar):
    reader = await fleet.start(tick="1h", spaces__s__mode="push", spaces__s__max_staleness="1h")
    await value(reader, "k")
    push = hold_pushes(sidecar)
    for number in (1, 2, 3):
        await put(sidecar, "k", number)

    await push(2)
    await until_value(reader, "k", 3)
    await push(3)
    await push(1)
    assert (await local(reader))["divergences"] == 0

    # The one that never comes is counted last, so by then the others would have been.
    await put(sidecar, "k", 4)
    await push(await put(sidecar, "k", 5))
    assert await until_diverged(reader) == 1


async def test_an_old_push_does_not_take_the_place_of_an_evicted_newer_value(fleet, sidecar):
    reader = await fleet.start(tick="1h", spaces__s__mode="push", spaces__s__max_staleness="1h")
    await value(reader, "other")
    push = hold_pushes(sidecar)
    await put(sidecar, "k", 1)
    await put(sidecar, "k", 2)
    assert await value(reader, "k") == 2
    gaps = []
    replica(reader).sync_soon = lambda: gaps.append(True)  # as if the repair were slow

    await push(2)
    await eventually(lambda: gaps)
    reader.daemon.services[StateService].replicas.cache.drop("s", "k")
    await push(1)
    await eventually(lambda: replica(reader).position.revision == 1)

    assert await value(reader, "k") == 2


async def test_recent_changes_are_held_only_for_watchers(fleet):
    sidecar = await fleet.start(spaces__s__mode="push")
    await value(sidecar, "k")
    async with sidecar.stream("/v1/watch/s", after=0) as stream:
        await put(sidecar, "k", 1)
        await next_event(stream)
    await eventually(lambda: not replica(sidecar).watchers)

    await put(sidecar, "k", 2)

    assert not replica(sidecar)._recent


async def test_the_cache_is_bounded(fleet):
    sidecar = await fleet.start(state_cache_bytes="1MiB", spaces__s__mode="push")
    for number in range(30):
        await put(sidecar, str(number), "x" * 100_000)

    assert [len(await value(sidecar, str(number))) for number in range(30)] == [100_000] * 30
    assert 900_000 < sidecar.daemon.services[StateService].replicas.cache.size <= 2**20


@pytest.mark.parametrize("mode", ["pull", "push"])
async def test_without_redis_reads_go_on_until_their_staleness_cannot_be_known(own_fleet, mode):
    sidecar = await own_fleet.start(spaces__s__mode=mode, spaces__s__max_staleness="1h")
    await put(sidecar, "k", 1)
    await value(sidecar, "k")

    with frozen(own_fleet.redis):
        await asyncio.sleep(0.002)
        await unavailable(sidecar.get(path("k"), max_staleness="1ms"))
        assert await value(sidecar, "k") == 1
        await unavailable(sidecar.get(path("never read")))
        await unavailable(sidecar.put(path("k"), {"value": 2}))


@pytest.mark.parametrize("backend", ["nats", "redis"])
async def test_a_watcher_and_a_mirror_ride_out_a_restart(own_fleet, backend):
    writer, reader = [await own_fleet.start(spaces__s__mode="push", spaces__s__max_staleness="1h") for _ in range(2)]
    await put(writer, "k", 1)
    await value(reader, "k")
    async with reader.stream("/v1/watch/s") as stream:
        await next_event(stream, "snapshot")

        await crash(getattr(own_fleet, backend))
        for number in (2, 3):
            (await insist(lambda number=number: writer.put(path("k"), {"value": number}))).ok()

        assert [(await next_event(stream))["value"] for _ in range(2)] == [2, 3]
        await until_value(reader, "k", 3)
