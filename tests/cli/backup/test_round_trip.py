"""A backup brings back all that was acknowledged, whatever went on while it was taken."""

import asyncio
import json
import os
import random
import re
import subprocess
import tarfile

import nats

from tests.cli.backup.steps import PAGE, assert_is_back, at, fill, restore, stream_names, streams_in
from tests.core.faults.test_trimming import upkeeps_pass
from tests.harness import faults
from tests.harness.fleet import SIDECAR, clean_environment
from tests.harness.relay import Relay
from tests.harness.waiting import eventually
from tests.messaging.offload.test_offload import trimming, until_no_copies, until_trimmed
from tests.work.archive.moves import until_archived
from tests.work.leases.calls import acquire, release
from tests.work.output.said import brief, read, say
from tests.work.runs.graphs import submit, task
from tests.work.state.calls import put, value
from tests.work.steps.calls import history, step


def users(fleet):
    """NATS's option for a user named after each command, with the page's rights, and for the tests' own."""
    found = [{"user": "all", "password": "all"}]
    for command, *cells in re.findall(r"(?m)^\| `(backup|restore)` \|(.*)\|(.*)\|$", PAGE):
        subscribe, publish = (
            sorted(
                {
                    re.sub(r"(?<!API)\.STREAM\b", f".{name}", subject)
                    for subject in re.findall("`(.*?)`", cell)
                    for name in stream_names(fleet)
                }
            )
            for cell in cells
        )
        found.append({"user": command, "password": "p", "permissions": {"subscribe": subscribe, "publish": publish}})
    return [f"authorization {json.dumps({'users': found})}", "no_auth_user: all"]


async def test_with_the_least_rights_all_comes_back_and_no_revision_or_fence_is_used_twice(site, bare_cli, file):
    old = await site()
    old.nats.options = users(old)
    await faults.crash(old.nats)
    sidecar = await old.start(durability="journal")
    filled = await fill(old, sidecar, size=12 * 1024**2)  # more than NATS sends without an acknowledgement

    await bare_cli.run("backup", file, **at(old, nats_user="backup", nats_password="p", redis_url=""))
    lost_revision, lost_grant = await put(sidecar, "late", 1), await acquire(sidecar)
    await release(sidecar, lost_grant)
    await sidecar.stop()

    rights = re.search(r"`restore` needs `(.*?)`", PAGE)[1]
    new = await site(nats=users(old), redis=[f"user restore on >p {rights}"])
    logins = {"nats_user": "restore", "nats_password": "p", "redis_user": "restore", "redis_password": "p"}
    await restore(bare_cli, new, file, **logins)

    restored = await new.start()
    assert await value(restored, "late") is None
    assert await put(restored, "other", 1) > lost_revision
    assert (await acquire(restored))["fence"] > lost_grant["fence"]
    await assert_is_back(restored, filled)
    assert not any("Violation" in it.nats.log_file.read_text() for it in (old, new))
    assert (list(file.parent.iterdir()), file.stat().st_mode & 0o777) == ([file], 0o600)
    subprocess.run("tar xf prod.tar && sha256sum -c SHA256SUMS", shell=True, cwd=file.parent, check=True)


def test_the_page_names_every_stream(own_fleet):
    names = [name.replace(own_fleet.namespace.slug, "prod") for name in stream_names(own_fleet)]
    assert [name for name in names if not re.search(f"`({name}|{name.removeprefix('sidecar_prod')})`", PAGE)] == []


async def test_under_load_it_has_all_that_was_acknowledged_and_running_sidecars_take_it_up(site, bare_cli, file):
    fleet = await site()
    sidecar = await fleet.start(durability="journal", tick=0.3)
    await sidecar.subscribe()
    published, written, saved = [], [], asyncio.Event()

    async def work():
        while not saved.is_set():
            number = len(written)
            published.append((await sidecar.publish(id=f"e{number}"))["id"])
            await put(sidecar, "count", number)
            written.append(number)

    working = asyncio.create_task(work())
    await eventually(lambda: len(written) > 20)
    events_before, count_before = list(published), written[-1]
    await bare_cli.run("backup", file, **at(fleet))
    saved.set()
    await working  # a cancelled write could still land after the next
    lost_revision = await put(sidecar, "count", -1)
    assert await value(sidecar, "count", max_staleness="1h") == -1
    await faults.wipe(fleet.nats, fleet.redis)
    await sidecar.until_closed("both lost")

    await restore(bare_cli, fleet, file)

    await faults.back_in_service(sidecar)
    assert await value(sidecar, "count") >= count_before
    assert await put(sidecar, "count", 0) > lost_revision
    logged = await faults.logged(sidecar, types="job.>")
    await sidecar.until_status(backlog=len(logged))
    assert set(await faults.remaining(sidecar)) == set(logged) >= set(events_before)
    assert (await sidecar.get("/v1/audit/verify")).ok()["ok"]


async def test_a_journal_that_is_purged_amid_its_snapshot_is_saved_again(site, bare_cli, file):
    old, new = await site(), await site()
    sidecar = await old.start(durability="journal")
    (await sidecar.put("/v1/spaces/s", {"history": 1})).ok()
    await put(sidecar, "k", "kept")
    first = (await faults.stream_state(old, "journal")).first_seq
    async with Relay(old.nats) as relay:
        trap = relay.trap(b"STREAM.SNAPSHOT.sidecar_prod_journal")
        backup = await bare_cli.fork("backup", file, **at(old, nats_url=relay.url))
        await trap.sprung()
        while (await faults.stream_state(old, "journal")).first_seq == first:
            await put(sidecar, "filler", random.randbytes(100_000).hex())
        trap.release()
        await backup.exits()
    assert "sidecar_prod_journal was trimmed amid its snapshot" in backup.err
    await restore(bare_cli, new, file)
    assert await value(await new.start(), "k") == "kept"


async def test_a_chunk_that_finds_no_listener_is_sent_again(site, bare_cli, file):
    """In a cluster, it may overtake the news that a server listens for it."""
    old, new = await site(), await site()
    await put(await old.start(durability="journal"), "k", "kept")
    await bare_cli.run("backup", file, **at(old))
    async with Relay(new.nats) as relay:
        relay.rewrites[b"SNAPSHOT.RESTORE.sidecar_prod_journal"] = b"SNAPSHOT.NOWHERE.sidecar_prod_journal"
        trap = relay.trap(b".sidecar_prod_journal.", reply=b"NATS/1.0 503")
        command = await bare_cli.fork("restore", file, **at(new, nats_url=relay.url))
        await command.reaches(trap)
        relay.rewrites.clear()
        trap.release()
        await command.exits()
    assert await value(await new.start(), "k") == "kept"


async def test_sidecars_know_of_a_backup_for_as_long_as_it_runs(site, bare_cli, file):
    fleet = await site()
    streams = (await fleet.start(durability="journal")).daemon.kernel.streams
    async with Relay(fleet.nats) as relay:
        trap = relay.trap(b"STREAM.SNAPSHOT.sidecar_prod_journal")
        assert not await streams.is_being_saved()
        backup = await bare_cli.fork("backup", file, **at(fleet, nats_url=relay.url))
        await trap.sprung()
        trap.release()
        assert await streams.is_being_saved()
        await backup.exits()
    assert not await streams.is_being_saved()


async def test_without_a_journal_both_commands_say_what_is_lacking_and_a_recovery_opens_it(site, bare_cli, file):
    old, new = await site(), await site()
    url, body, waiting = await fill(old, await old.start(durability="redis"))

    assert "lacks what only Redis has" in (await bare_cli.run("backup", file, **at(old))).err
    assert "sidecar recover" in (await restore(bare_cli, new, file, fresh=True)).out

    restored = await new.start(ready=False)
    await faults.recover(restored)
    assert await faults.remaining(restored) == waiting
    assert ((await restored.get(url)).body, await value(restored, "k")) == (body, None)


async def test_an_archived_run_comes_back_with_its_blobs_and_its_output(site, bare_cli, file):
    old = await site()
    sidecar = await old.start(durability="journal", tick=0.2)
    await sidecar.subscribe()
    await submit(sidecar, {"a": task()})
    delivery = await sidecar.take()
    await step(sidecar, delivery, "large", result="x" * 20_000)
    await say(sidecar, delivery, "said")
    await sidecar.ack(delivery)
    await until_archived(old)
    await bare_cli.run("backup", file, **at(old))

    new = await site()
    await restore(bare_cli, new, file)
    restored = await new.start(durability="journal")
    assert (await history(restored))["large"]["result"] == "x" * 20_000
    assert brief(await read(restored)) == ["a running", "said", "a done", "end done"]


async def test_a_terminal_gets_a_live_line_and_the_file_has_every_stream(site, file):
    fleet = await site()
    await fill(fleet, await fleet.start(durability="journal"))
    screen, terminal = os.openpty()
    names = set(await streams_in(fleet))
    command = await asyncio.create_subprocess_exec(
        *SIDECAR, "backup", file, env=clean_environment(**at(fleet)), stderr=terminal
    )
    assert await command.wait() == 0
    shown = os.read(screen, 65536)
    os.close(screen)
    os.close(terminal)
    assert b"\rSaving sidecar_prod_log: 0% of " in shown
    with tarfile.open(file) as tar:
        assert set(tar.getnames()) >= names


async def test_the_log_is_not_trimmed_and_no_blob_is_deleted_until_the_backup_has_ended(fleet):
    sidecar = await trimming(fleet)
    await sidecar.subscribe()
    await sidecar.publish(notbefore="30d")
    await until_trimmed(fleet, sidecar)
    first = (await faults.stream_state(fleet)).first_seq
    backup = await nats.connect(fleet.nats.url, connect_timeout=30)

    async def answer(question):
        await question.respond(b"saving")

    await backup.subscribe(fleet.namespace.subject("backup"), cb=answer)
    await backup.flush()
    await fleet.advance("30d")
    await sidecar.ack(await sidecar.take())
    await sidecar.publish("other.filler")
    await fleet.advance("61s")
    await upkeeps_pass(fleet, 4)
    assert (await faults.stream_state(fleet)).first_seq == first
    assert (await faults.stream_state(fleet, "blobs")).messages == 1

    await backup.close()
    await until_trimmed(fleet, sidecar)
    await until_no_copies(fleet)
