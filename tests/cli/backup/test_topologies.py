"""Backups between single servers and clusters, and a standby in another JetStream domain."""

import random
import re
import signal

from sidecar.cli.local.servers import free_port
from tests.cli.backup.steps import PAGE, assert_is_back, at, fill, restore, streams_in
from tests.harness import faults
from tests.harness.relay import Relay
from tests.harness.waiting import eventually
from tests.work.state.calls import put, value


async def replicas_in(fleet):
    return {info.config.num_replicas for info in (await streams_in(fleet)).values()}


async def test_from_one_server_to_three_and_back(site, bare_cli, file):
    single, cluster, last = await site(), await site(clustered=True), await site()
    filled = await fill(single, await single.start(durability="journal"))
    await bare_cli.run("backup", file, **at(single))

    assert "It needs 5 servers" in await bare_cli.fails("restore", file, **at(cluster, nats_replicas=5))
    async with Relay(cluster.nats.nodes[0]) as relay:
        trap = relay.trap(b"SNAPSHOT.RESTORE.sidecar_prod_audit")
        killed = await bare_cli.fork("restore", file, **at(cluster, nats_replicas=3, nats_url=relay.url))
        await killed.reaches(trap)
        await killed.stop(signal.SIGKILL, -signal.SIGKILL)
    await restore(bare_cli, cluster, file, nats_replicas=3)
    assert await replicas_in(cluster) == {3}
    sidecar = await cluster.start()
    await put(sidecar, "later", 1)
    await bare_cli.run("backup", file, **at(cluster))
    # The others must have what was restored to the leader.
    names = list(await streams_in(cluster))
    for name in names:
        await cluster.nats.leader(name, in_sync=2)
    (await cluster.nats.leader("sidecar_prod_log")).kill()
    for name in names:
        await cluster.nats.leader(name, in_sync=1)
    await assert_is_back(sidecar, filled)

    await restore(bare_cli, last, file)
    assert await replicas_in(last) == {1}
    sidecar = await last.start()
    assert await value(sidecar, "later") == 1
    await assert_is_back(sidecar, filled)


async def test_a_standby_follows_by_mirrors_and_is_promoted_when_its_origin_is_gone(site, bare_cli, file):
    page = PAGE.replace("east.example:7422", f"127.0.0.1:{free_port()}")
    east_lines, west_lines = (block.splitlines() for block in re.findall(r"```text\n(.*?)```", page, re.DOTALL))
    small = {"log_max_bytes": "64MiB", "audit_max_bytes": "16MiB", "artifact_max_bytes": "16MiB"}
    east, west = await site(nats=east_lines), await site(nats=west_lines)
    sidecar = await east.start(durability="journal", **small)
    (await sidecar.put("/v1/spaces/s", {"history": 1})).ok()
    if "Version:  2.9." not in west.nats.log_file.read_text():
        for number in range(3):  # so that its copy replaces others, which the mirror never sees
            await sidecar.subscribe(max_attempts=number + 2)
    await eventually(lambda: "Leafnode connection created" in west.nats.log_file.read_text())
    assert "sidecar_prod_journal is current" in (await bare_cli.run("mirror", "east", **at(west))).out
    assert "the namespace itself" in await bare_cli.fails("mirror", "west", **at(east))

    first = (await faults.stream_state(east, "journal")).first_seq
    while (await faults.stream_state(east, "journal")).first_seq == first:
        await put(sidecar, "filler", random.randbytes(100_000).hex())
    filled = await fill(east, sidecar)
    assert "OBJ_sidecar_prod_artifacts is current" in (await bare_cli.run("mirror", "east", **at(west))).out
    assert (await faults.stream_state(west, "journal")).first_seq > first
    await put(sidecar, "since", "the last run")
    await sidecar.stop()

    async def has_arrived():
        roles = ("journal", "log", "audit")
        ends = [[(await faults.stream_state(it, role)).last_seq for role in roles] for it in (east, west)]
        return ends[0] == ends[1]

    await eventually(has_arrived)
    east.nats.kill()
    east.redis.kill()
    west.nats.stop()
    west.nats.options = west_lines[:-1]
    await faults.start(west.nats)

    await bare_cli.run("backup", file, **at(west))
    assert "--replace-mirrors" in await bare_cli.fails("restore", file, **at(west))
    await restore(bare_cli, west, "--replace-mirrors", file)

    promoted = await west.start()
    assert await value(promoted, "since") == "the last run"
    await assert_is_back(promoted, filled)
