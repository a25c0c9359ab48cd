from tests.harness.waiting import eventually
from tests.messaging.artifacts.steps import QUICK, download, outlast_retention, until_empty, upload

TASKS = {"a": {"to": "work"}, "b": {"to": "work"}, "join": {"to": "editor", "needs": ["a", "b"]}}


async def test_a_tasks_artifacts_reach_its_dependents_and_stay_as_long_as_the_run(fleet):
    sidecar, other = [await fleet.start(run_retention=2, **QUICK) for _ in range(2)]
    for name in ("work", "editor"):
        await sidecar.subscribe(name, [])
    (await sidecar.post("/v1/runs", {"id": "r", "tasks": TASKS})).ok(201)
    for _ in range(2):
        delivery = await sidecar.take()
        link = await upload(sidecar, delivery["event"]["task"].encode())
        await sidecar.ack(delivery, artifacts=[link["uri"], "s3://shared"])

    await outlast_retention(sidecar)

    join = await other.take("editor")
    assert sorted([await download(sidecar, link) for link in join["artifacts"] if "url" in link]) == [b"a", b"b"]
    assert [link for link in join["artifacts"] if "url" not in link] == [{"uri": "s3://shared"}]
    own, foreign = (await other.get("/v1/runs/r")).ok()["tasks"]["a"]["artifacts"]
    assert (await download(sidecar, own), foreign) == (b"a", {"uri": "s3://shared"})
    await other.ack(join)
    await until_empty(fleet)


async def test_an_artifact_that_stays_in_use_does_not_remember_runs_that_are_gone(fleet):
    sidecar = await fleet.start(run_retention="1h")
    uri = (await upload(sidecar, b"shared"))["uri"]

    async def submit(id):
        (await sidecar.post("/v1/runs", {"id": id, "artifacts": [uri], "tasks": {"a": {"manual": True}}})).ok(201)

    async def is_forgotten():
        return (await sidecar.get("/v1/runs/old")).status == 404

    await submit("old")
    await submit("kept")
    (await sidecar.post("/v1/runs/old/cancel")).ok()
    await fleet.advance("2h")
    await eventually(is_forgotten)
    await submit("new")

    async with fleet.redis_client() as redis:
        (key,) = await redis.keys(fleet.key("artifact_runs:*"))
        assert await redis.smembers(key) == {b"kept", b"new"}
