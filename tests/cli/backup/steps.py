"""A namespace with something of each kind in it, and the check that all of that is back."""

import asyncio
import random
from pathlib import Path

from sidecar.core.nats.streams import Retention, Streams
from tests.harness import faults
from tests.work.once import calls as once
from tests.work.runs.graphs import show, submit
from tests.work.state.calls import put, value

PAGE = (Path(__file__).parents[3] / "docs/guides/backup.md").read_text()


def at(fleet, **settings):
    return fleet.variables("", **settings)


def stream_names(fleet):
    return [stream.name for stream in Streams(None, fleet.namespace, Retention(), wants_journal=False).all]


async def streams_in(fleet):
    async with fleet.jetstream() as jetstream:
        return {info.config.name: info for info in await jetstream.streams_info()}


async def restore(cli, fleet, *arguments, fresh=False, **settings):
    """As an operator does, who restarts NATS if the command asks for that. `fresh` gives it a new interpreter."""
    command = await (cli.start if fresh else cli.fork)("restore", *arguments, **at(fleet, **settings))
    await command.process.wait()
    if "Restart its servers" not in command.err:
        return await command.exits()
    servers = getattr(fleet.nats, "nodes", [fleet.nats])
    for server in servers:
        server.stop()
    await asyncio.gather(*map(faults.start, servers))
    command = await cli.run("restore", *arguments, **at(fleet, **settings))
    assert "Restored sidecar_" not in command.err
    return command


async def fill(fleet, sidecar, size=300_000):
    await sidecar.subscribe()
    await submit(sidecar, {"approve": {"manual": True}})
    await put(sidecar, "k", "kept")
    (await once.done(sidecar, await once.claim(sidecar))).ok()
    body = random.Random(1).randbytes(size)
    url = (await sidecar.post("/v1/artifacts", body)).ok()["url"]
    await sidecar.publish(id="done")
    await sidecar.work_off()
    waiting = await sidecar.publish_many(20)
    await faults.until_flushed(fleet)
    return url, body, sorted(waiting)


async def assert_is_back(sidecar, filled):
    url, body, waiting = filled
    await faults.back_in_service(sidecar)
    assert (await value(sidecar, "k"), await once.state(sidecar)) == ("kept", "done")
    assert (await show(sidecar))["state"] == "running"
    assert (await sidecar.get(url)).body == body
    assert (await sidecar.publish(id="done"))["duplicate"]
    await sidecar.until_status(backlog=len(waiting))
    assert await faults.remaining(sidecar) == waiting
    assert (await sidecar.get("/v1/audit/verify")).ok()["ok"]
    await sidecar.publish(id="new")
    assert await faults.remaining(sidecar) == ["new"]
