"""Limits and dropping on a JetStream cluster."""

from tests.cli.test_doctor_limits import GIB, assert_all_streams_fit, room, settings_in
from tests.harness.clusters import NatsCluster
from tests.harness.faults import until_flushed
from tests.harness.waiting import eventually
from tests.ops.audit.trails import add_block, verdict
from tests.ops.stores.test_dropping import audit_config, nearly_fill_the_trail, until_dropped


def limited_cluster(*arguments):
    cluster = NatsCluster(*arguments)
    account = f"A {{ jetstream {{ max_file: {15 * GIB} }}, users: [{{ user: u, password: p }}] }}"
    for node in cluster.nodes:
        node.options = [*node.options, f"accounts {{ {account} }}", "no_auth_user: u"]
    return cluster


async def test_each_replica_counts_against_the_account(fleet_on):
    fleet = await fleet_on(nats=limited_cluster)
    assert [it.level for it in await room(fleet)] == ["note"]
    (found,) = await room(fleet, nats_replicas=3)
    assert (found.level, "5.0 GiB for each replica" in found.says) == ("error", True)
    await assert_all_streams_fit(fleet, nats_replicas=3, **settings_in(found.mend))


async def test_so_do_the_replicas_that_a_namespace_is_to_gain(fleet_on):
    fleet = await fleet_on(nats=limited_cluster)
    await (await fleet.start()).stop()
    (found,) = await room(fleet, nats_replicas=3)
    assert found.level == "error"
    await assert_all_streams_fit(fleet, nats_replicas=3, **settings_in(found.mend))


async def test_a_replicated_trail_drops_its_oldest_blocks(fleet_on):
    fleet = await fleet_on(nats=NatsCluster)
    sidecar = await fleet.start(tick=0.2, nats_replicas=3, audit_when_full="drop_oldest")
    for number in range(20):
        await add_block(fleet, sidecar, f"e{number}")
    await nearly_fill_the_trail(fleet)
    await sidecar.publish()
    await until_dropped(fleet, "audit")
    await until_flushed(fleet)
    assert (await verdict(sidecar))["ok"]
    await eventually(lambda: has_its_retention(fleet))


async def has_its_retention(fleet):
    return (await audit_config(fleet)).max_age == 400 * 86400
