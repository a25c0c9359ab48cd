"""Each feature that has Lua, once on Valkey and once on a current Redis. The other tests run on the default server."""

import dataclasses
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.harness.clusters import SentinelGroup, command
from tests.harness.faults import recover, remaining, until_audited
from tests.messaging.schemas.calls import register, send
from tests.ops.metrics.scraping import scrape
from tests.work.jobs import calls
from tests.work.jobs.provider import standing_in
from tests.work.runs.graphs import show, submit, task

pytestmark = pytest.mark.tools

VENV = Path(__file__).parents[3] / ".venv"
VERSIONS = {"valkey": r"Valkey server v=", "redis": r"Redis server v=([89]|\d\d)\."}


def find(name):
    for folder in [VENV / f"conda-{name}" / "bin", *os.get_exec_path()]:
        path = shutil.which(f"{name}-server", path=folder)
        if path and re.match(
            VERSIONS[name], subprocess.run([path, "--version"], capture_output=True, text=True).stdout
        ):
            return Path(path)
    raise AssertionError(f"PATH has no {name}-server of version 8 or later; .ci/run shows how to fetch it")


async def use_queues(sidecar):
    await sidecar.subscribe(order="subject", max_attempts=1)
    await register(sidecar)
    (await send(sidecar, {"n": "one"})).problem(422)
    await sidecar.publish_many(2, "job.other", subject="s")
    await sidecar.nack(await sidecar.take())
    await sidecar.ack(await sidecar.take(), emit=[{"type": "job.next", "id": "emitted"}])
    assert await sidecar.work_off() == ["emitted"]
    assert [letter["event"]["id"] for letter in await sidecar.dead()] == ["e0"]


async def use_locks_and_budgets(sidecar):
    lease = (await sidecar.post("/v1/leases/l")).ok()
    (await sidecar.post("/v1/leases/l")).problem(409, "lease_held")
    assert (await sidecar.post("/v1/leases/l/release", {"token": lease["token"]})).ok()["released"]
    claim = (await sidecar.post("/v1/once/o")).ok()
    (await sidecar.post("/v1/once/o/done", {"token": claim["token"], "result": []})).ok()
    assert (await sidecar.post("/v1/once/o")).json["result"] == []
    (await sidecar.put("/v1/budgets/b", {"limits": {"requests": {"rate": 1, "per": "1h"}}})).ok()
    (await sidecar.post("/v1/budgets/b/take")).ok()
    (await sidecar.post("/v1/budgets/b/take")).problem(429)


async def use_a_run_with_state_an_artifact_and_a_job(sidecar):
    artifact = (await sidecar.post("/v1/artifacts", b"bytes")).ok()
    assert (await sidecar.get(artifact["url"])).body == b"bytes"
    await submit(sidecar, {"a": task(), "b": task("a")})
    await sidecar.ack(await sidecar.take(), state=[{"space": "s", "key": "k", "incr": {"n": 1}}])
    await sidecar.ack(await sidecar.take(), job={"provider": "openai", "id": "j"})
    await calls.hook(sidecar, calls.ended("j"))
    assert (await show(sidecar, wait=10))["state"] == "done"
    assert (await sidecar.get("/v1/state/s/k")).ok()["value"] == {"n": 1}


async def watch(fleet, sidecar):
    limited = await fleet.start("limited", policies='{"limited": {}}')
    (await limited.post("/v1/leases/l")).problem(403)
    await until_audited(fleet, "access.denied")
    await limited.stop()
    assert (await sidecar.get("/v1/audit/verify")).ok()["ok"]
    assert "agent" in [agent["name"] for agent in (await sidecar.get("/v1/agents")).ok()["agents"]]
    assert (await sidecar.get("/v1/signals")).ok()["consumers"]
    gauges = {family.name: family.samples for family in (await scrape(sidecar)).families}
    assert sum(sample.value for sample in gauges["sidecar_dead_letters"]) == 1


@pytest.mark.parametrize("name", VERSIONS)
async def test_every_feature_works_under_sentinel(fleet_on, binaries, name):
    theirs = dataclasses.replace(binaries, redis=find(name), env={})
    fleet = await fleet_on(redis=SentinelGroup, binaries=theirs)
    async with standing_in() as provider:
        sidecar = await calls.start(fleet, provider, tick=0.5, redis_min_replicas=1)
        await use_queues(sidecar)
        await use_locks_and_budgets(sidecar)
        await use_a_run_with_state_an_artifact_and_a_job(sidecar)
        await watch(fleet, sidecar)

        await sidecar.publish("job.other", id="kept")
        await command(await fleet.redis.primary(), "FLUSHALL")
        await recover(sidecar)
        assert "kept" in await remaining(sidecar)
        await sidecar.stop()
