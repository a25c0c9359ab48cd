"""What cannot be done is refused in one line, and leaves nothing that a sidecar would take for a namespace."""

import signal

import pytest

from tests.cli.backup.steps import assert_is_back, at, fill, restore, streams_in
from tests.harness import faults
from tests.harness.relay import Relay


async def keys_in(fleet):
    async with fleet.redis_client() as redis:
        return await redis.keys()


async def test_a_restore_checks_the_file_and_both_servers_before_it_changes_anything(site, bare_cli, file):
    old, new = await site(), await site()
    sidecar = await old.start(durability="journal")
    filled = await fill(old, sidecar)
    await bare_cli.run("backup", file, **at(old))
    whole, bad = file.read_bytes(), file.with_name("bad.tar")
    middle = len(whole) // 2

    for content in (
        b"",
        whole[:middle],
        whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :],
        whole.replace(b'"durability": "journal"', b'"durability":   "redis"'),
    ):
        bad.write_bytes(content)
        assert "cut short, altered or not a backup" in await bare_cli.fails("restore", bad, **at(new))
    for settings, cause in (
        ({"namespace": "other"}, "a backup of 'prod', and SIDECAR_NAMESPACE is 'other'"),
        ({"nats_url": old.nats.url}, "NATS already has"),
        ({"redis_url": old.redis.url}, "Redis already has"),
        ({"redis_url": ""}, "SIDECAR_REDIS_URL must be set"),
        ({"nats_replicas": 3}, "single server"),
    ):
        assert cause in await bare_cli.fails("restore", file, **at(new, **settings))

    assert (await streams_in(new), await keys_in(new)) == ({}, [])
    await assert_is_back(sidecar, filled)


async def test_a_backup_that_fails_leaves_the_earlier_file_and_no_other(site, bare_cli, file):
    fleet = await site()
    file.write_text("earlier")
    assert "NATS has no namespace 'prod'" in await bare_cli.fails("backup", file, **at(fleet))
    assert "Cannot write" in await bare_cli.fails("backup", file.parent / "absent" / "x", **at(fleet))
    await fleet.start(durability="journal")
    for is_stopped in (True, False):
        async with Relay(fleet.nats) as relay:
            trap = relay.trap(b"STREAM.SNAPSHOT.sidecar_prod_log")
            backup = await bare_cli.start("backup", file, **at(fleet, nats_url=relay.url))
            await trap.sprung()
            if is_stopped:
                await backup.stop(code=128 + signal.SIGINT)
            else:
                relay.cut()
                assert "connection to NATS was lost" in (await backup.exits(1)).err
        assert (list(file.parent.iterdir()), file.read_text()) == ([file], "earlier")


@pytest.mark.parametrize(
    "step", ["SNAPSHOT.RESTORE.sidecar_prod_log", "SNAPSHOT.RESTORE.sidecar_prod_audit", "sidecar.prod.log.probe"]
)
async def test_a_killed_restore_keeps_sidecars_out_until_it_is_run_again(site, bare_cli, file, step):
    old, new = await site(), await site()
    filled = await fill(old, await old.start(durability="journal"))
    await bare_cli.run("backup", file, **at(old))
    async with Relay(new.nats) as relay:
        trap = relay.trap(step.encode())
        killed = await bare_cli.fork("restore", file, **at(new, nats_url=relay.url))
        await killed.reaches(trap)
        await killed.stop(signal.SIGKILL, -signal.SIGKILL)

    sidecar = await new.start(ready=False)
    await sidecar.until_closed("run `sidecar restore` again")
    assert "sidecar restore" in await faults.unavailable(sidecar.post("/v1/events", {"type": "job.ready"}))
    assert "sidecar restore" in await faults.unavailable(sidecar.post("/v1/recovery"))

    await restore(bare_cli, new, file)
    await assert_is_back(sidecar, filled)
