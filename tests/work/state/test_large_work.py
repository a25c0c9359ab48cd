"""Work that grows with the data is spread over scripts, and watchers that it does not concern have none."""

import asyncio

from sidecar.work.state.staging import Staging
from sidecar.work.state.watch import Watch
from tests.harness.waiting import eventually
from tests.work.state.calls import configure, count_scripts, next_event, path, put, replica, value, write_many

LARGE = [{"space": "s", "key": f"k{number}", "value": str(number) * 300_000} for number in range(8)]


async def a_delivery(sidecar):
    await sidecar.subscribe()
    await sidecar.publish()
    return await sidecar.take()


async def staged_keys(fleet):
    async with fleet.redis_client() as redis:
        return await redis.keys(fleet.key("staged_*"))


async def test_lowering_history_trims_a_little_in_each_batch_also_beside_writes(fleet, sidecar):
    await write_many(sidecar, ["k"] * 1500)
    sizes = []
    async with fleet.redis_client() as redis:

        async def note(_):
            sizes.append(await redis.hlen(fleet.key("versions:s")))

        sidecar.daemon.kernel.scripts.on_reply.append(note)
        await configure(sidecar, history=1)
        await write_many(sidecar, ["k"] * 20)
        await eventually(lambda: sizes[-1] <= 2)
        await sidecar.stop()

    assert max(before - after for before, after in zip([1500, *sizes], sizes, strict=False)) <= 100


async def test_an_acks_large_values_go_ahead_of_it_and_it_is_still_all_or_nothing(fleet, sidecar):
    delivery, scripts = await a_delivery(sidecar), count_scripts(sidecar)
    patched = [{"space": "s", "key": "p", "value": {"n": 1}}, {"space": "s", "key": "p", "incr": {"n": 1}}]

    failing = [*LARGE, {"space": "s", "key": "k0", "value": 1, "if_revision": 0}]
    (await sidecar.settle("ack", delivery, {"state": failing})).problem(412)
    assert (await value(sidecar, "k1"), await staged_keys(fleet), scripts["stage_values"]) == (None, [], 4)
    assert (await sidecar.ack(delivery, state=LARGE + patched))["revisions"] == list(range(1, 11))

    items = (await sidecar.get("/v1/state/s")).ok()["items"]
    assert [it["value"] for it in items] == [*(it["value"] for it in LARGE), {"n": 2}]
    assert await staged_keys(fleet) == []


async def test_values_that_went_ahead_are_read_and_moved_although_their_sidecar_is_gone(fleet, other, monkeypatch):
    with monkeypatch.context() as patching:
        patching.setattr(Staging, "place", lambda *_: asyncio.sleep(0))
        sidecar = await fleet.start()
        await sidecar.ack(await a_delivery(sidecar), state=LARGE)
        await sidecar.stop()
    assert await value(other, "k1") == LARGE[1]["value"]
    (await other.call("DELETE", path("k0"), purge="true")).ok()

    await fleet.advance(10)

    async def is_moved():
        return not await staged_keys(fleet)

    await eventually(is_moved)
    changes = (await other.get("/v1/watch/s", after=0, prefix="k0")).ok()["changes"]
    assert ([it["value"] for it in changes], await value(other, "k7")) == ([None, None], LARGE[7]["value"])


async def test_writes_to_other_keys_wake_no_watcher_and_it_still_moves_past_them(sidecar, monkeypatch):
    await configure(sidecar, history=5)
    reads, waits, read, wait = [], [], Watch.read, Watch.wait
    monkeypatch.setattr(Watch, "read", lambda *args: reads.append(1) or read(*args))
    monkeypatch.setattr(Watch, "wait", lambda *args: waits.append(args[0]) or wait(*args))
    async with sidecar.stream("/v1/watch/s", prefix="rare/") as stream:
        await next_event(stream, "snapshot")
        polls = [asyncio.create_task(sidecar.get("/v1/watch/s", prefix="rare", wait=20)) for _ in range(5)]
        await eventually(lambda: len(set(waits)) == 6)
        reads.clear()
        scripts = count_scripts(sidecar)

        await write_many(sidecar, ["rar"] * 50)
        await put(sidecar, "large", "x" * 30_000)
        assert (reads, replica(sidecar).position.revision) == ([], 51)
        await put(sidecar, "rare/1", 1)

        assert (await next_event(stream))["revision"] == 52
        assert [(await poll).ok()["revision"] for poll in polls] == [52] * 5
        assert scripts["read_changes"] == 0
