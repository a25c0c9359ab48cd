import asyncio

from sidecar.messaging.artifacts.sweeping import Sweeper
from tests.harness.waiting import eventually
from tests.messaging.artifacts.steps import QUICK, download, outlast_retention, until_empty, until_removed, upload


async def test_an_artifact_stays_just_as_long_as_something_unfinished_names_it(fleet):
    sidecar, other = [await fleet.start(**QUICK) for _ in range(2)]
    links = {}
    for name in ("waiting", "claimed", "dead", "done"):
        await sidecar.subscribe(name, [name])
        links[name] = await upload(sidecar, name.encode())
        await sidecar.publish(name, artifacts=[links[name]["uri"]])
    claimed = await other.take("claimed")
    await other.nack(await other.take("dead"), outcome="dead")
    await other.work_off("done")

    await outlast_retention(sidecar)

    await until_removed(sidecar, links["done"])
    for name in ("waiting", "claimed", "dead"):
        assert await download(other, links[name]) == name.encode()
    (letter,) = await other.dead()
    (await other.post(f"/v1/dead/{letter['id']}/retry")).ok()
    retried = await other.take("dead")
    assert await download(other, retried["artifacts"][0]) == b"dead"
    await other.ack(retried)
    await other.ack(claimed)
    await other.work_off("waiting")
    await until_empty(fleet)
    (await other.post("/v1/events", {"type": "a", "artifacts": [links["done"]["uri"]]})).problem(
        400, "unknown_artifact"
    )


async def test_a_publish_just_before_the_removal_keeps_the_artifact(fleet, monkeypatch):
    doomed, published, remove = [], asyncio.Event(), Sweeper._remove

    async def remove_after_the_publish(sweeper, stored):
        doomed.append(stored)
        await published.wait()
        await remove(sweeper, stored)

    monkeypatch.setattr(Sweeper, "_remove", remove_after_the_publish)
    sidecar = await fleet.start(**QUICK)
    await sidecar.subscribe()
    link = await upload(sidecar, b"draft")
    await eventually(lambda: doomed)

    await sidecar.publish(artifacts=[link["uri"]])
    published.set()

    await until_removed(sidecar, await upload(sidecar, b"bait"))
    assert await download(sidecar, (await sidecar.take())["artifacts"][0]) == b"draft"
