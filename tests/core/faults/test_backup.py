"""The documented backup: a snapshot of each server's folder, taken while the fleet works."""

import asyncio
import shutil

import pytest

from tests.harness import faults
from tests.work.runs.graphs import show, submit
from tests.work.state.calls import put, value


def snapshot(server):
    with faults.frozen(server):
        return shutil.copytree(server.directory, server.directory.with_suffix(".snapshot"))


@pytest.mark.parametrize("redis_first", [True, False])
async def test_snapshots_restore_a_namespace_and_in_the_right_order_need_no_recovery(own_fleet, redis_first):
    fleet, sidecar = own_fleet, await own_fleet.start()
    await sidecar.subscribe()
    await submit(sidecar, {"approve": {"manual": True}})
    await put(sidecar, "k", "kept")
    artifact = (await sidecar.post("/v1/artifacts", b"bytes")).ok()
    await sidecar.publish(id="done")
    await sidecar.work_off()
    await faults.until_flushed(fleet)
    before = await sidecar.publish_many(20, prefix="before")

    async def publish_on():
        while True:
            await sidecar.publish("noise")

    noise = asyncio.create_task(publish_on())
    first, second = (fleet.redis, fleet.nats) if redis_first else (fleet.nats, fleet.redis)
    snapshots = {first: snapshot(first)}
    between = await sidecar.publish_many(20, prefix="between")
    snapshots[second] = snapshot(second)
    noise.cancel()
    await sidecar.publish_many(20, prefix="after")
    await sidecar.stop()
    for server, copy in snapshots.items():
        await faults.restore(server, copy)

    restored = await fleet.start(ready=redis_first)
    if not redis_first:
        await faults.recover(restored)
    expected = sorted(before + between if redis_first else before)
    await restored.until_status(backlog=len(expected))
    assert await faults.remaining(restored) == expected
    assert (await restored.publish(id="done"))["duplicate"]
    assert (await value(restored, "k"), (await show(restored))["state"]) == ("kept", "running")
    assert (await restored.get(artifact["url"])).body == b"bytes"
    assert not redis_first or (await restored.get("/v1/audit/verify")).ok()["ok"]
