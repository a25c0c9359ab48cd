import asyncio
import time

import pytest

from tests.harness.faults import (
    back_in_service,
    back_up,
    crash,
    flush_redis,
    frozen,
    insist,
    recover,
    restore,
    unavailable,
)
from tests.harness.waiting import eventually
from tests.state.calls import configure, count_scripts, drop_pushes, local, next_event, path, put, value


async def until_value(sidecar, key, expected):
    async def has_it():
        reply = await sidecar.get(path(key))
        return reply.json.get("value") == expected and reply.status != 503

    await eventually(has_it)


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
    await put(sidecar, "k", 1, ttl=1)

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
    assert (await local(reader))["divergences"] >= 1


async def test_the_cache_is_bounded(fleet):
    sidecar = await fleet.start(state_cache_bytes="1MiB", spaces__s__mode="push")
    for number in range(30):
        await put(sidecar, str(number), "x" * 100_000)

    assert [len(await value(sidecar, str(number))) for number in range(30)] == [100_000] * 30
    assert 900_000 < sidecar.daemon.features.state.replicas.cache.size <= 2**20


@pytest.mark.parametrize("mode", ["pull", "push"])
async def test_without_redis_reads_go_on_until_their_staleness_cannot_be_known(own_fleet, mode):
    sidecar = await own_fleet.start(spaces__s__mode=mode, spaces__s__max_staleness="1h")
    await put(sidecar, "k", 1)
    await value(sidecar, "k")

    with frozen(own_fleet.redis):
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


async def test_after_a_rollback_mirrors_and_watchers_start_afresh_although_revisions_were_reused(own_fleet):
    writer = await own_fleet.start(spaces__s__mode="push", spaces__s__max_staleness="1h")
    reader = await own_fleet.spawn()
    await put(writer, "kept", 1)
    copy = await back_up(own_fleet.redis)
    await back_in_service(writer, reader)
    async with reader.stream("/v1/watch/s") as stream:
        await next_event(stream, "snapshot")
        lost = await put(writer, "lost", 2)
        await next_event(stream)
        await until_value(reader, "lost", 2)

        with frozen(reader.process):
            await restore(own_fleet.redis, copy)
            await back_in_service(writer)
            assert [await put(writer, "new", number) for number in (3, 4)] == [lost, lost + 1]

        snapshot = await next_event(stream, "snapshot")

    assert {it["key"]: it["value"] for it in snapshot["items"]} == {"kept": 1, "new": 4}
    await until_value(reader, "lost", None)
    (await reader.get("/v1/watch/s", after=lost)).problem(410, "history_gone")
    assert (await local(reader))["divergences"] >= 1


async def test_after_redis_is_lost_a_space_is_empty_and_keeps_its_settings(own_fleet):
    sidecar = await own_fleet.start(tick=0.3)
    await configure(sidecar, mode="push", max_staleness="1h")
    await put(sidecar, "k", 1)
    await value(sidecar, "k")

    await flush_redis(own_fleet)
    await recover(sidecar)

    await until_value(sidecar, "k", None)
    assert (await sidecar.get("/v1/spaces/s")).ok()["mode"] == "push"
    assert await put(sidecar, "k", 2) > 1
