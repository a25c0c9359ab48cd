"""Redis loses its last writes, or everything."""

import pytest

from tests.harness.faults import (
    back_in_service,
    back_up,
    crash,
    cut_power,
    flush_redis,
    frozen,
    insist,
    recover,
    restore,
    start,
    until_audited,
)
from tests.work.state.calls import configure, local, next_event, path, put, until_value, value


@pytest.mark.parametrize("seen_by", ["a write", "a read", "a listing"])
async def test_a_sidecar_that_follows_nothing_does_not_reuse_a_revision_that_it_saw(own_fleet, seen_by):
    sidecar = await own_fleet.start()
    await put(sidecar, "kept", 1)
    copy = await back_up(own_fleet.redis)
    await back_in_service(sidecar)
    writer = sidecar if seen_by == "a write" else await own_fleet.spawn()
    lost = await put(writer, "k", "lost")
    if writer is not sidecar:
        writer.kill()
        (await sidecar.get(path("k") if seen_by == "a read" else "/v1/state/s")).ok()

    await restore(own_fleet.redis, copy)

    assert (await insist(lambda: sidecar.put(path("k"), {"value": "new"}))).ok()["revision"] > lost
    (await sidecar.put(path("k"), {"value": "blind", "if_revision": lost})).problem(412)
    (await sidecar.get("/v1/watch/s", after=lost)).problem(410, "history_gone")


async def test_a_restart_that_loses_nothing_skips_no_revision(own_fleet):
    sidecar, other, stopped = [await own_fleet.start() for _ in range(3)]
    await put(stopped, "k", 1)
    await stopped.stop()

    await back_up(own_fleet.redis)
    await back_in_service(sidecar, other)

    assert await put(sidecar, "k", 2) == 2


async def assert_is_stale(sidecar, lost):
    for number in range(3):
        await put(sidecar, "k", number)
        (await sidecar.put(path("k"), {"value": "blind", "if_revision": lost})).problem(412)


@pytest.mark.parametrize("bystander", ["none", "one that knew the writer", "one from before the writer"])
@pytest.mark.parametrize("is_space_new", [False, True])
async def test_after_a_power_cut_that_left_no_trace_a_stale_revision_matches_nothing(
    own_fleet, bystander, is_space_new
):
    first = await own_fleet.start()
    if not is_space_new:
        await put(first, "k", "kept")
    if bystander == "none":
        await first.stop()
    writer = await own_fleet.spawn() if bystander != "one from before the writer" else None
    copy = await back_up(own_fleet.redis)
    if bystander != "none":
        await back_in_service(first)
    writer = writer or await own_fleet.spawn()
    await back_in_service(writer)
    lost = await put(writer, "k", "lost")

    await assert_is_stale(await cut_power(own_fleet, copy, writer), lost)


async def test_no_revision_returns_after_one_recovery_or_two_onto_a_slower_clock(own_fleet):
    sidecar = await own_fleet.spawn()
    await own_fleet.advance("1h")
    for _ in range(2):
        lost = await put(sidecar, "k", "lost")
        await until_audited(own_fleet, "state.written")
        sidecar.kill()
        await flush_redis(own_fleet)
        sidecar = await own_fleet.spawn(ready=False)
        await recover(sidecar)

        assert await put(sidecar, "k", "new") > lost


async def doubt(fleet, sidecar):
    """A restart that loses nothing, but the sidecar that could have said so is gone."""
    (await fleet.spawn()).kill()
    await crash(fleet.redis)
    await back_in_service(sidecar)


async def watched(sidecar, after):
    return [change["revision"] for change in (await sidecar.get("/v1/watch/s", after=after)).ok()["changes"]]


async def test_the_history_goes_on_across_skips_and_is_trimmed_across_them(own_fleet):
    sidecar = await own_fleet.start()
    await configure(sidecar, history=6)
    revisions = [await put(sidecar, "k", 0), await put(sidecar, "k", 1)]
    for _ in range(2):
        await doubt(own_fleet, sidecar)
        skipped_to = await put(sidecar, "k", len(revisions), if_revision=revisions[-1])
        assert skipped_to > revisions[-1] + 1
        revisions += [skipped_to, await put(sidecar, "k", len(revisions) + 1)]
        assert revisions[-1] == skipped_to + 1

    assert await watched(sidecar, 0) == revisions
    assert [await value(sidecar, "k", at=revision) for revision in revisions] == list(range(6))
    assert [it["revision"] for it in await until_audited(own_fleet, "state.written", 6)] == revisions
    for skipped in (3, revisions[2] - 1):
        (await sidecar.get("/v1/watch/s", after=skipped)).problem(410, "history_gone")
    for _ in range(6):
        revisions.append(await put(sidecar, "k", None))
        assert await watched(sidecar, revisions[-7]) == revisions[-6:]
        assert (await sidecar.get("/v1/spaces/s")).ok()["oldest_revision"] == revisions[-7]
    async with own_fleet.redis_client() as redis:
        assert await redis.hlen(own_fleet.key("versions:s")) == 7


@pytest.mark.parametrize("mode", ["pull", "push"])
async def test_a_rollback_is_noticed_while_nats_is_down(own_fleet, mode):
    sidecar = await own_fleet.start(spaces__s__mode=mode, spaces__s__max_staleness="1h")
    await put(sidecar, "k", "kept")
    copy = await back_up(own_fleet.redis)
    await back_in_service(sidecar)
    lost = await put(sidecar, "k", "lost")
    await value(sidecar, "k")
    own_fleet.nats.kill()
    await sidecar.until_closed("NATS")

    await restore(own_fleet.redis, copy)

    assert (await insist(lambda: sidecar.put(path("other"), {"value": 1}))).ok()["revision"] > lost
    assert await value(sidecar, "k") == "kept"
    await start(own_fleet.nats)


async def test_after_a_rollback_mirrors_and_watchers_start_afresh_although_another_sidecar_wrote_first(own_fleet):
    writer = await own_fleet.spawn(spaces__s__mode="push", spaces__s__max_staleness="1h")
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
            writer.kill()
            await restore(own_fleet.redis, copy)
            writer = await own_fleet.start()  # it has not seen what was lost
            assert min([await put(writer, "new", number) for number in (3, 4)]) > lost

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
