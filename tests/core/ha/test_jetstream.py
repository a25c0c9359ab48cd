"""A three-node JetStream cluster. It is slow to form and to elect, so each test takes one through several steps."""

import asyncio
import re

from sidecar.core import timing
from sidecar.ops.audit.service import AuditService
from tests.core.ha.load import Load, announcements, start_sidecars
from tests.harness.clusters import NatsCluster
from tests.harness.doctor import findings, troubles, until_doctor_says
from tests.harness.faults import assert_chain_is_whole, insist, start, until_audited
from tests.harness.waiting import eventually


def stream_names(fleet):
    names = [fleet.namespace.stream(role) for role in ("log", "audit", "copies", "index")]
    return [*names, f"OBJ_{fleet.namespace.stream('artifacts')}"]


async def replicas(fleet):
    infos = [await fleet.nats.api(f"STREAM.INFO.{name}") for name in stream_names(fleet)]
    return [info["config"]["num_replicas"] for info in infos]


async def use_every_stream(sidecar):
    await sidecar.daemon.services[AuditService].indexer.run_once()
    return (await sidecar.post("/v1/artifacts", b"bytes" * 100_000)).ok()


async def test_the_leader_is_killed_under_load_and_then_the_quorum_is_lost(fleet_on, caplog):
    fleet = await fleet_on(nats=NatsCluster)
    cluster, log = fleet.nats, fleet.namespace.stream("log")
    sidecars = await start_sidecars(fleet, nats_replicas=3)
    leader = await cluster.leader(log, in_sync=2)
    # This one is told of no other server.
    sidecars.append(await fleet.start("pinned", tick=0.5, nats_url=leader.url))
    artifact = await use_every_stream(sidecars[0])
    assert await replicas(fleet) == [3] * 5
    assert "cluster" not in await troubles(fleet, nats_replicas=3)
    assert any("With 3 replicas, the journal" in it.says for it in await findings(fleet, durability="journal"))

    async with Load(sidecars) as load:
        leader.kill()
        await load.progress()
        await sidecars[2].until_ready()
        assert (await insist(lambda: sidecars[2].get(artifact["url"]))).body == b"bytes" * 100_000
        await until_doctor_says(fleet, f"warning The log stream is behind or offline at {leader.directory.name}.")

        # The first comes back behind the others, just as the quorum depends on it.
        (await cluster.leader(log)).kill()
        (await sidecars[0].post("/v1/events", {"type": "other.refused"})).problem(503)
        await sidecars[0].until_closed()
        assert re.search("^error (JetStream does not|The log stream)", await troubles(fleet), re.MULTILINE)
        await start(leader)

    assert (await sidecars[0].post("/v1/events", {"type": "job.ready", "id": "e0"})).status < 300
    assert load.repeated == []
    assert await announcements(sidecars[0]) == []
    assert not (await sidecars[0].get("/v1/recovery")).ok()["needed"]
    assert not [it for it in caplog.records if "recover" in getattr(it, "reason", "")]
    await until_audited(fleet, "delivery.acked", len(load.accepted))
    await assert_chain_is_whole(fleet)


async def test_replicas_are_raised_on_a_live_namespace_and_a_real_loss_is_still_found(fleet_on, caplog, monkeypatch):
    fleet = await fleet_on(nats=NatsCluster)
    cluster, log = fleet.nats, fleet.namespace.stream("log")
    assert "will be on 1 of the cluster's servers, so the loss" in await troubles(fleet)
    (first,) = await start_sidecars(fleet, 1)
    await use_every_stream(first)
    assert await replicas(fleet) == [1] * 5
    said = await troubles(fleet, nats_replicas=5)
    assert "The cluster names 3 servers" in said
    assert "are on 1 of the cluster's servers, and SIDECAR_NATS_REPLICAS is 5" in said
    for namespace in ("new", fleet.namespace.name):
        greedy = await fleet.start(ready=False, nats_replicas=5, namespace=namespace)
        await greedy.until_closed("SIDECAR_NATS_REPLICAS")
        await greedy.stop()

    async with Load([first]):
        second = await fleet.start("second", nats_replicas=3)
        await cluster.leader(log, in_sync=2)
    await fleet.start("modest", nats_replicas=1)
    assert await replicas(fleet) == [3] * 5
    assert "Ignoring SIDECAR_NATS_REPLICAS" in caplog.text

    # With a tick of 12 s, only the log's republishing can end this wait in time.
    cursor = (await second.get("/v1/events", after="now")).ok()["cursor"]
    following = asyncio.create_task(second.get("/v1/events", after=cursor, wait=8))
    await eventually(lambda: second.daemon.kernel.tail.followers)
    twins = [{"type": "other.twin", "id": "twin"}] * 4
    await asyncio.gather(*(insist(lambda: first.post("/v1/events", twins)) for _ in range(4)))
    assert [event["id"] for event in (await following).ok()["events"]] == ["twin"]
    assert len(await first.events(types="other.twin")) == 1

    await first.publish("other.large", data="x" * 500_000)
    assert len((await second.events(types="other.large"))[0]["data"]) == 500_000

    monkeypatch.setattr(timing, "STREAM_DOUBT_SECONDS", 0.5)
    await cluster.api(f"STREAM.DELETE.{log}")
    await first.until_closed("sidecar recover")
    (await insist(lambda: first.post("/v1/recovery"))).ok()
    await first.until_ready()
    assert await replicas(fleet) == [3] * 5


async def test_a_single_server_cannot_hold_replicas(fleet, sidecar):
    for namespace in (f"{fleet.namespace.name}-new", fleet.namespace.name):
        greedy = await fleet.start(ready=False, nats_replicas=3, namespace=namespace)
        await greedy.until_closed("SIDECAR_NATS_REPLICAS")
    await sidecar.publish()
