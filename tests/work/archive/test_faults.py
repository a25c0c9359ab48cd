"""The archive beside other formats, kills, races and losses."""

import asyncio
import dataclasses
import random

from sidecar.features import FEATURES
from sidecar.work.archive.moving import Mover
from tests.harness import faults
from tests.harness.relay import Relay, script
from tests.harness.waiting import eventually
from tests.work.archive.moves import QUICK, finish, keys, listed, until_archived, until_messages
from tests.work.runs.graphs import complete, show, states, submit, task

LABELS = {"labels": {"team": "x"}}  # which need format 2


async def started(fleet, **settings):
    sidecar = await fleet.start("first", **QUICK | settings)
    await sidecar.subscribe(max_attempts=1)
    return sidecar


async def level(sidecar):
    view = (await sidecar.get("/v1/namespace")).ok()
    return view["format"], "archive" in view["features"]


async def ticks_pass(fleet, sidecar):
    await fleet.advance("10s")
    for _ in range(3):
        await sidecar.daemon.kernel.ticker.run_once()
        await sidecar.daemon.kernel.background.finish_errands(5)


async def test_it_waits_for_format_2_and_for_a_sidecar_that_lacks_it_and_then_takes_earlier_runs(
    fleet, caplog, monkeypatch
):
    sidecar = await started(fleet, durability="redis")
    await finish(sidecar)
    await ticks_pass(fleet, sidecar)
    assert await level(sidecar) == (1, False)

    # Runs need an archive to be built, so the elder's has another name, and never begins.
    features = [dataclasses.replace(it, name="other") if it.name == "archive" else it for it in FEATURES]
    with monkeypatch.context() as patch:
        patch.setattr(Mover, "_may_begin", lambda _: False)
        elder = await fleet.start("elder", durability="redis", features=features)
    await finish(sidecar, "labelled", **LABELS)
    await ticks_pass(fleet, sidecar)
    assert await level(sidecar) == (2, False)
    assert "stay in Redis" not in caplog.text

    await elder.stop()
    await until_archived(fleet, "r", "labelled")
    assert await states(sidecar) == {"a": "done", "b": "done"}


async def test_a_retry_between_the_copy_and_the_move_wins(fleet):
    sidecar = await started(fleet)
    stream, copied, go_on = sidecar.daemon.kernel.streams.archive, asyncio.Event(), asyncio.Event()
    append_all = stream.append_all

    async def slowly(messages):
        receipts = await append_all(messages)
        copied.set()
        await go_on.wait()
        return receipts

    stream.append_all = slowly
    await submit(sidecar, {"a": task()}, **LABELS)
    await sidecar.nack(await sidecar.take(), error="broken")
    await fleet.advance("5s")
    await eventually(copied.is_set)
    (await sidecar.post("/v1/runs/r/retry")).ok()
    await sidecar.nack(await sidecar.take(), error="broken again")
    go_on.set()
    await until_archived(fleet)
    assert "broken again" in (await show(sidecar))["error"]
    await until_messages(fleet, 1)


async def test_kills_amid_moves_in_both_directions_lose_nothing_and_leave_nothing(fleet):
    sidecar, noise = await fleet.start(tick="1h"), random.Random(3)  # it takes a tick to begin an archive
    await sidecar.subscribe()
    ids = [f"r{number}" for number in range(6)]
    for id in ids:
        await submit(sidecar, {f"t{it}": task(data=noise.randbytes(100_000).hex()) for it in range(12)}, id, **LABELS)
    for id in ids:
        (await sidecar.post(f"/v1/runs/{id}/cancel")).ok()

    async def everything():
        return [(await sidecar.get(f"/v1/runs/{id}/tasks/t{it}")).ok() for id in ids for it in (0, 5, 11)]

    async def kill_at(trap):
        await trap.sprung()
        sidecar.kill()
        relay.cut()

    before = await everything()
    await sidecar.stop()
    async with Relay(fleet.redis) as relay:
        copying = relay.trap(script("read_ended_run"))
        await fleet.advance("5s")
        sidecar = await fleet.spawn("mortal", ready=False, redis_url=relay.url, **QUICK)
        await kill_at(copying)
        assert (await faults.stream_state(fleet, "archive")).messages
        sidecar.launch()
        await sidecar.until_ready()
        await until_archived(fleet, *ids)

        restoring = relay.trap(script("restore_run"), reply=b"")
        await asyncio.gather(everything(), kill_at(restoring), return_exceptions=True)
        assert await keys(fleet, "archive_thawing")
    sidecar = await fleet.start(**QUICK)
    await until_archived(fleet, *ids)
    assert await keys(fleet, "archive_thawing") == []
    assert await everything() == before
    await until_archived(fleet, *ids)
    await fleet.advance("31d")
    await eventually(lambda: has_no_keys(fleet, "run*"))
    await until_messages(fleet, 0)


async def test_runs_stay_in_redis_while_the_archive_is_full(fleet, caplog):
    sidecar = await started(fleet, archive_max_bytes="1MiB")
    for id in ("1", "2", "3", "r"):
        await finish(sidecar, id, input=random.Random(id).randbytes(250_000).hex(), **LABELS)
        if id == "3":
            await until_archived(fleet, "1", "2", "3")
    await fleet.advance("5s")
    await eventually(lambda: "ended runs stay in Redis" in caplog.text)
    assert await keys(fleet, "run:r") == ["run:r"]
    await finish(sidecar, "small")
    await until_archived(fleet, "small")

    await faults.reconfigure_stream(fleet, "archive", max_bytes=2**23)
    await until_archived(fleet)
    assert (await show(sidecar))["input"] == random.Random("r").randbytes(250_000).hex()


async def test_a_lost_archive_is_named_and_its_sequences_are_not_taken_for_the_old_runs(fleet):
    sidecar = await started(fleet)
    await finish(sidecar, **LABELS)
    await until_archived(fleet)
    async with fleet.jetstream() as jetstream:
        await jetstream.delete_stream(fleet.namespace.stream("archive"))

    async def is_named():
        reply = await sidecar.get("/v1/runs/r")
        reply.problem(404, "not_found")
        return "NATS has lost" in reply.json["detail"] and "NATS has lost" in (await listed(sidecar))[-1]["error"]

    assert await is_named()
    await fleet.advance("10d")
    await finish(sidecar, "later")
    await until_archived(fleet, "later")
    assert await is_named()

    await fleet.advance("21d")
    await eventually(lambda: has_ids(sidecar, ["later"]))
    await fleet.advance("61s")
    await eventually(lambda: has_no_keys(fleet, "archive_dropped"))
    assert await states(sidecar, "later") == {"a": "done", "b": "done"}


async def has_ids(sidecar, ids):
    return [it["id"] for it in await listed(sidecar)] == ids


async def has_no_keys(fleet, pattern):
    return not await keys(fleet, pattern)


async def test_a_move_that_redis_loses_is_made_again_and_its_first_copy_is_deleted(own_fleet):
    fleet, sidecar = own_fleet, await started(own_fleet)
    await finish(sidecar, "early", **LABELS)
    await until_archived(fleet, "early")
    await submit(sidecar, {"a": task()})
    await complete(sidecar, "a")
    copy = await faults.back_up(fleet.redis)
    await faults.back_in_service(sidecar)
    await until_archived(fleet)
    await faults.restore(fleet.redis, copy)
    await faults.back_in_service(sidecar)
    await until_archived(fleet)
    assert (await faults.stream_state(fleet, "archive")).messages == 3
    await fleet.advance("2m")  # the first look at it comes while its sidecar might still report it
    await until_messages(fleet, 2, step="1h")
    assert (await states(sidecar), await states(sidecar, "early")) == ({"a": "done"}, {"a": "done", "b": "done"})
