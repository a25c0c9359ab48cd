import asyncio
import random

import aiohttp
import pytest

from tests.harness.waiting import eventually
from tests.work.state.calls import configure, count_scripts, drop_pushes, next_event, patch, path, put, value

WATCH = "/v1/watch/s"


async def test_a_change_that_is_reverted_at_once_is_still_seen(sidecar, other):
    await put(sidecar, "k", "a")
    await sidecar.subscribe()
    await sidecar.publish()
    waiting = asyncio.create_task(other.get(WATCH, after=1, wait=50))

    await sidecar.ack(await sidecar.take(), state=[{"space": "s", "key": "k", "value": it} for it in "ba"])

    page = (await asyncio.wait_for(waiting, 8)).ok()
    assert ([(it["value"], it["revision"]) for it in page["changes"]], page["revision"]) == ([("b", 2), ("a", 3)], 3)


async def test_a_long_poll_filters_by_prefix_and_pages(sidecar):
    for key in ("a1", "b", "a2", "a3", "b"):
        await put(sidecar, key, 1)

    first = (await sidecar.get(WATCH, after=0, prefix="a", limit=2)).ok()
    second = (await sidecar.get(WATCH, after=first["cursor"], prefix="a")).ok()
    third = (await sidecar.get(WATCH, wait=0.1)).ok()

    assert [[it["key"] for it in page["changes"]] for page in (first, second, third)] == [["a1", "a2"], ["a3"], []]
    assert [page["revision"] for page in (first, second, third)] == [3, 5, 5]


async def test_a_stream_has_a_snapshot_then_patches_deletions_expiries_and_large_values(sidecar, other):
    await put(sidecar, "k", {"n": 1})
    async with other.stream(WATCH, values="false") as stream:
        snapshot = await next_event(stream, "snapshot")
        assert ([it["value"] for it in snapshot["items"]], snapshot["revision"]) == ([{"n": 1}], 1)

        (await patch(sidecar, "k", incr={"n": 2})).ok()
        (await sidecar.delete(path("k"))).ok()
        await put(sidecar, "large", "x" * 400_000, ttl=0.2)
        patched, deleted, large, expired = [await next_event(stream) for _ in range(4)]

    assert (patched["patch"], "value" in patched) == ({"incr": {"n": 2}}, False)
    assert (deleted["deleted"], deleted["expired"], large["value"]) == (True, False, "x" * 400_000)
    assert (expired["key"], expired["deleted"], expired["expired"], expired["revision"]) == ("large", True, True, 5)


async def test_a_stream_resumes_and_beyond_the_history_starts_from_a_snapshot(sidecar):
    await configure(sidecar, history=2)
    async with sidecar.stream(WATCH) as stream:
        resumed = {"Last-Event-ID": (await stream.next())["id"]}
    await put(sidecar, "k", 1)
    async with sidecar.stream(WATCH, headers=resumed) as stream:
        assert (await next_event(stream))["revision"] == 1

    for number in range(3):
        await put(sidecar, "k", number)

    (await sidecar.get(WATCH, after=1)).problem(410, "history_gone")
    async with sidecar.stream(WATCH, headers=resumed) as stream:
        assert (await next_event(stream, "snapshot"))["revision"] == 4


async def test_a_watcher_that_does_not_read_holds_nobody_up_and_misses_nothing(sidecar, other):
    async with other.stream(WATCH) as slow, other.stream(WATCH) as quick:
        await next_event(quick, "snapshot")
        for revision in range(1, 121):
            await put(sidecar, "k", "x" * 200_000)
            assert (await next_event(quick))["revision"] == revision

        await next_event(slow, "snapshot")
        assert [(await next_event(slow))["revision"] for _ in range(120)] == list(range(1, 121))


async def test_a_snapshot_of_many_pages_is_of_one_moment_while_writes_go_on(sidecar, other):
    for number in range(36):
        await put(sidecar, f"k{number:02}", "x" * 100_000)

    async def keep_writing():
        for number in range(36):
            await put(sidecar, f"k{35 - number:02}", number)

    writing = asyncio.create_task(keep_writing())
    async with other.stream(WATCH) as stream:
        snapshot = await next_event(stream, "snapshot")
        await writing
        later = [(await next_event(stream))["revision"] for _ in range(snapshot["revision"], 72)]

    assert (len(snapshot["items"]), max(it["revision"] for it in snapshot["items"])) == (36, snapshot["revision"])
    assert later == list(range(snapshot["revision"] + 1, 73))


def between_pages(sidecar, action):
    """Run `action` once, when this sidecar has sent a snapshot up to the key "k11"."""
    scripts, actions = sidecar.daemon.kernel.scripts, [action]
    call = scripts.call

    async def interrupted(script, args=None, receipt=None):
        if script.name == "list_state" and args["after"] == "k11" and actions:
            await actions.pop()()
        return await call(script, args, receipt)

    scripts.call = interrupted


async def test_a_snapshot_outlasts_a_short_history_which_is_trimmed_afterwards(fleet, sidecar, other):
    await configure(sidecar, history=2)
    for number in range(15):
        await put(sidecar, f"k{number:02}", "x" * 200_000)
    between_pages(other, lambda: asyncio.gather(*(put(sidecar, "k14", number) for number in range(5))))

    async with other.stream(WATCH) as stream:
        assert [len(it["value"]) for it in (await next_event(stream, "snapshot"))["items"]] == [200_000] * 15
        assert [(await next_event(stream))["revision"] for _ in range(5)] == [16, 17, 18, 19, 20]

    async def is_trimmed():
        return (await sidecar.get(path("k14"), at=17)).status == 410

    await fleet.advance("12s")  # the longest that a snapshot pins the history
    await eventually(is_trimmed)


@pytest.mark.usefixtures("patient")
@pytest.mark.durability("redis")  # the journal would take seconds to store and replay the flood
async def test_a_snapshot_that_holds_up_too_much_history_is_broken_off(sidecar, other):
    for number in range(15):
        await put(sidecar, f"k{number:02}", "x" * 200_000)

    async def flood():
        body = b'{"value":"%b"}' % (b"x" * 520_000)
        for _ in range(260):
            (await sidecar.put(path("k14"), body)).ok()

    between_pages(other, flood)

    async with other.stream(WATCH) as stream:
        with pytest.raises(aiohttp.ClientPayloadError):
            await stream.response.read()


async def test_watchers_are_served_by_the_push_itself(fleet, sidecar):
    watching = await fleet.start(tick="1h")
    async with watching.stream(WATCH) as one, watching.stream(WATCH) as two:
        await put(sidecar, "k", 0)
        for stream in (one, two):
            while (await stream.next())["data"]["revision"] < 1:
                pass
        await watching.get(WATCH, wait=0.1)
        counts = count_scripts(watching)

        await put(sidecar, "k", 1)

        assert [(await next_event(stream))["value"] for stream in (one, two)] == [1, 1]
        assert counts["read_changes"] == 0


async def test_a_dropped_wake_is_made_up_for_by_the_tick(fleet, sidecar):
    watching = await fleet.start(tick=0.3)
    drop_pushes(sidecar)
    async with watching.stream(WATCH, after=0) as stream:
        await watching.get(WATCH, wait=0.1)
        await put(sidecar, "k", 1)

        assert (await next_event(stream))["value"] == 1


async def test_writers_and_watchers_agree_with_a_model_while_the_mode_is_switched(fleet):
    rng, sidecars = random.Random(9), [await fleet.start(tick=0.3) for _ in range(3)]
    drop_pushes(sidecars[2])
    written, views = {}, []

    async def write(sidecar, own):
        for number in range(60):
            key, luck = rng.choice("abcdef"), rng.random()
            if luck < 0.4:
                written[await put(sidecar, key, {"n": number})] = (key, lambda _, number=number: {"n": number})
            elif luck < 0.8:
                revision = (await patch(sidecar, key, incr={"n": 1})).ok()["revision"]
                written[revision] = (key, lambda before: {"n": (before or {"n": 0})["n"] + 1})
            elif (reply := await sidecar.delete(path(key))).status == 200:
                written[reply.json["revision"]] = (key, lambda _: None)
            written[await put(sidecar, own, number)] = (own, lambda _, number=number: number)
            assert await value(sidecar, own) == number  # it reads its own writes, in either mode
            await value(sidecar, key)
            if rng.random() < 0.05:
                await configure(sidecar, mode=rng.choice(["pull", "push"]), max_staleness=rng.choice([0, 60]))

    async def watch(sidecar, delay):
        await eventually(lambda: len(written) >= delay)
        async with sidecar.stream(WATCH) as stream:
            snapshot = await next_event(stream, "snapshot")
            seen = {snapshot["revision"]: {it["key"]: it["value"] for it in snapshot["items"]}}
            views.append(seen)
            while change := (await stream.next())["data"]:
                seen[change["revision"]] = seen[change["revision"] - 1] | {change["key"]: change["value"]}

    watchers = [asyncio.create_task(watch(it, 60 * n)) for n, it in enumerate(sidecars * 2)]
    await asyncio.gather(*(write(it, f"own{n}") for n, it in enumerate(sidecars * 2)))
    await eventually(lambda: len(views) == 6 and all(len(written) in seen for seen in views))

    def present(state):
        return {key: it for key, it in state.items() if it is not None}

    model = [{}]
    for revision in range(1, len(written) + 1):
        key, change = written[revision]
        model.append(present(model[-1] | {key: change(model[-1].get(key))}))
    for seen in views:
        assert {revision: present(state) for revision, state in seen.items()} == {it: model[it] for it in seen}
    for at in rng.sample(range(len(model)), 20):
        items = (await sidecars[0].get("/v1/state/s", at=at)).ok()["items"]
        assert {it["key"]: it["value"] for it in items} == model[at]
    for sidecar in sidecars:
        assert (
            present({key: await value(sidecar, key, max_staleness="1ms") for key in "abcdef"}).items()
            <= model[-1].items()
        )
    for watcher in watchers:
        assert not watcher.done()
        watcher.cancel()
