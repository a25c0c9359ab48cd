"""The archive with recorded calls, undo, artifacts and the loss of Redis."""

from tests.harness import faults
from tests.harness.waiting import eventually
from tests.messaging.artifacts import steps as artifacts
from tests.providers.proxy.rig import providers
from tests.providers.proxy.standin import StandIn
from tests.work.archive.moves import QUICK, chat, finish, keys, listed, until_archived, until_messages
from tests.work.runs.graphs import complete, show, states, submit, task
from tests.work.steps.calls import history, one, start, step, suspend, until_nothing_is_kept


async def until_blobs_have_settled(fleet):
    async def have_settled():
        await fleet.advance("61m")
        return not await keys(fleet, "blobs")

    await eventually(have_settled, interval=0.3)


async def has_no_runs(fleet):
    return not await keys(fleet, "run*")


async def until_blobs(fleet, count):
    async def has_count():
        await fleet.advance("61s")
        return not await keys(fleet, "dropped_blobs") and (await faults.stream_state(fleet, "blobs")).messages == count

    await eventually(has_count, interval=0.1)


async def test_recorded_calls_leave_redis_with_their_run_outlast_its_rebuild_and_are_replayed(own_fleet):
    fleet = own_fleet
    async with StandIn() as upstream:
        sidecar = await fleet.start(durability="journal", providers=providers(upstream, budget=None), **QUICK)
        await sidecar.subscribe(max_attempts=1)
        await submit(sidecar, {"a": task()})
        delivery = await sidecar.take()
        await sidecar.daemon.kernel.blobs.put(b"that nobody keeps")
        await chat(sidecar, delivery)
        await sidecar.nack(delivery, error="broken", forget="none")
        before = (await sidecar.get("/v1/runs/r/tasks/a/steps")).ok()
        assert [it["state"] for it in before["calls"]] == ["recorded"]
        await until_archived(fleet)
        await until_blobs_have_settled(fleet)
        assert (await keys(fleet, "work*"), (await faults.stream_state(fleet, "blobs")).messages) == ([], 1)

        await faults.flush_redis(fleet)
        await faults.back_in_service(sidecar)
        assert (await sidecar.get("/v1/runs/r/tasks/a/steps")).ok() == before
        await until_archived(fleet)
        (await sidecar.post("/v1/runs/r/retry", {"forget": "none"})).ok()
        delivery = await sidecar.take()
        assert (await chat(sidecar, delivery)).headers["Sidecar-Replayed"] == "true"
        assert len(upstream.seen) == 1
    await sidecar.ack(delivery)
    await until_archived(fleet)
    await fleet.advance("31d")
    await until_blobs(fleet, 0)
    await until_nothing_is_kept(fleet)


async def test_an_expiring_run_spares_the_blob_that_took_the_sequence_of_its_lost_one(fleet):
    sidecar = await fleet.start(**QUICK)
    await sidecar.subscribe()
    for id in ("old", "new"):
        await submit(sidecar, {"a": task()}, id)
        delivery = await sidecar.take()
        await step(sidecar, delivery, "large", result=id * 9000)
        await sidecar.ack(delivery)
        await until_archived(fleet, id)
        await until_blobs_have_settled(fleet)
        if id == "old":
            await sidecar.daemon.kernel.blobs.stream.remove()
            sidecar.daemon.kernel.blobs._room_until = 0
        await fleet.advance("16d")

    async def has_expired():
        return len(await listed(sidecar)) == 1 and not await keys(fleet, "work*")

    await eventually(has_expired)
    await until_blobs(fleet, 1)
    assert (await history(sidecar, run="new"))["large"]["result"] == "new" * 9000


async def test_an_archived_undo_is_retried_and_an_archived_run_keeps_its_artifacts(fleet):
    sidecar = await fleet.start(**artifacts.QUICK | QUICK)
    await sidecar.subscribe(max_attempts=1)
    kept = await artifacts.upload(sidecar, b"kept")
    await submit(sidecar, {"book": task(undo={"to": "work"}), "ship": task("book")}, artifacts=[kept["uri"]])
    await complete(sidecar, "book")
    for _ in ("ship", "the undo of book"):
        await sidecar.nack(await sidecar.take(), error="broken")
    undo = (await show(sidecar))["undo"]
    await until_archived(fleet, "r", undo)
    assert [it["id"] for it in await listed(sidecar, parent="r")] == [undo]
    (await sidecar.post("/v1/runs/r/retry")).problem(409, "run_conflict")
    (await sidecar.post(f"/v1/runs/{undo}/retry")).ok()
    await complete(sidecar, "book")
    assert await states(sidecar, undo) == {"book": "done"}
    for letter in await sidecar.dead():
        (await sidecar.delete(f"/v1/dead/{letter['id']}")).ok(200, 204)
    await until_archived(fleet, "r", undo)
    await artifacts.outlast_retention(sidecar)
    assert await artifacts.download(sidecar, kept) == b"kept"
    await fleet.advance("31d")
    await eventually(lambda: has_no_runs(fleet))
    await artifacts.until_empty(fleet)


async def test_after_a_recovery_the_copies_of_lost_runs_go_and_their_ids_are_free(own_fleet):
    fleet, sidecar = own_fleet, await own_fleet.start(durability="redis", **QUICK)
    await sidecar.subscribe()
    await finish(sidecar, labels={"team": "x"})
    await until_archived(fleet)
    await faults.until_flushed(fleet)
    await faults.flush_redis(fleet)
    await faults.recover(sidecar)
    assert await listed(sidecar) == []
    await submit(sidecar, {"other": {"manual": True}})
    (await sidecar.post("/v1/runs/r/cancel")).ok()
    await until_archived(fleet)
    await until_messages(fleet, 1, step="1h")
    assert await states(sidecar) == {"other": "cancelled"}


async def test_a_descendant_passes_suspended_work_in_an_order_although_the_run_between_them_is_archived(fleet):
    sidecar = await fleet.start(**QUICK)
    parent = await one(sidecar, order="strict")
    await sidecar.subscribe("planner", types=[])
    await start(sidecar, parent, "plan", run={"id": "between", "tasks": {"a": {"to": "planner"}}})
    planner, last = await sidecar.take("planner"), {"go": {"manual": True}, "a": task("go")}
    await start(sidecar, planner, "hand-on", run={"id": "last", "tasks": last}, detach=True)
    await sidecar.ack(planner)
    await suspend(sidecar, parent, "end", run={"id": "last"})
    await until_archived(fleet, "between")

    (await sidecar.post("/v1/runs/last/tasks/go/resolve", {})).ok()
    await complete(sidecar, "a")
    assert (await sidecar.take())["steps"]["end"]["state"] == "done"
