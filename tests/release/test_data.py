"""What a release stored opens whole, and a release and the current code work one namespace together."""

import asyncio
import json
import re
from urllib.parse import urlencode

import pytest

from sidecar.cli.local.servers import NatsServer, RedisServer
from tests.harness.fleet import Fleet
from tests.harness.waiting import eventually
from tests.release.differences import assert_none, lost
from tests.release.features import InFlight, queue, take_id
from tests.release.operations import start_with_provider
from tests.work.jobs.calls import ended, hook, job, register


async def assert_audit_is_whole(sidecar):
    report = (await sidecar.get("/v1/audit/verify")).ok()
    assert (report["ok"], report["problems"]) == (True, []) and report["records"] > 100


async def test_what_a_killed_release_left_in_mid_flight_opens_whole_and_is_finished(fleet, release, provider):
    released = await start_with_provider(fleet.spawn, provider, tree=release.tree)
    work = await InFlight(released, "old").begin()
    released.kill()

    current = await start_with_provider(fleet.spawn, provider)

    assert_none(lost(work.views, await work.views_at(current), "after the upgrade"))
    await work.finish(current)
    await assert_audit_is_whole(current)


async def test_a_form_that_a_release_could_not_read_is_stored_as_json_and_its_dead_letter_is_read(
    fleet, release, provider
):
    forms = {id: urlencode({"payload": json.dumps(ended(id))}).encode() for id in ("old", "new")}
    released = await start_with_provider(fleet.spawn, provider, tree=release.tree)
    for id in forms:
        await register(released, id)
    (await hook(released, forms["old"])).ok(202)
    (letter,) = await eventually(released.dead)
    released.terminate()
    assert await released.exit_code() == 0

    current = await start_with_provider(fleet.spawn, provider)
    (await current.post(f"/v1/dead/{letter['id']}/retry")).ok()
    (await hook(current, forms["new"])).ok(202)

    assert [(await job(current, id, wait=20))["outcome"] for id in forms] == ["succeeded"] * 2
    assert (await current.events(types="sidecar.ingress.openai"))[-1]["data"] == ended("new")


async def test_the_copies_that_a_release_kept_in_nats_restore_a_lost_redis(own_fleet, release):
    released = await own_fleet.spawn(tree=release.tree, tick=0.2)
    definitions = {
        "/v1/budgets/models": {"limits": {"requests": {"rate": 5, "per": "1m"}}},
        "/v1/spaces/plans": {"mode": "push"},
        "/v1/schemas/note/1.0.0": {"type": "object"},
    }
    for path, body in definitions.items():
        (await released.put(path, body)).ok()
    await queue(released, "work", 2, order="strict")
    before = {path: (await released.get(path)).ok() for path in definitions}
    released.terminate()
    assert await released.exit_code() == 0
    async with own_fleet.redis_client() as redis:
        await redis.flushall()

    current = await own_fleet.spawn(ready=False)
    await current.until_closed("recover")
    (await current.post("/v1/recovery")).ok()
    await current.until_ready()

    assert_none(lost(before, {path: (await current.get(path)).ok() for path in definitions}, "after a recovery"))
    assert (await current.status())["order"] == "strict"
    assert [await take_id(current, "work") for _ in range(2)] == [("e0", 1), ("e1", 1)]


@pytest.fixture
async def least_rights(binaries, tmp_path, release):
    """A fleet on servers with the users that the release documents, and the settings to log in with."""
    page = (release.tree / "docs" / "security.md").read_text()
    redis_user, nats_rights = re.findall(r"```text\n(.*?)```", page, re.DOTALL)
    nats_user = f"authorization {{ users: [{{ user: prod, password: PASSWORD, {nats_rights} }}] }}"
    with (
        NatsServer(binaries, tmp_path / "nats", options=[nats_user]) as nats,
        RedisServer(binaries, tmp_path / "redis", options=[" ".join(redis_user.split())]) as redis,
    ):
        fleet = Fleet(nats, redis, tmp_path)
        logins = {"nats_user": "prod", "nats_password": "PASSWORD", "redis_user": "prod", "redis_password": "PASSWORD"}
        yield fleet, logins | {"namespace": "prod"}
        await fleet.close()


async def assert_wakes(waiter, caller, name):
    """With a tick of an hour, only a push from `caller` can end these waits."""

    async def wait_for(path, request):
        waiting = asyncio.create_task(request)

        async def is_queued():
            return (await caller.get(path)).ok()["waiting"]

        await eventually(is_queued)
        return waiting

    await queue(caller, name)
    (await caller.put(f"/v1/state/{name}/k", {"value": 1})).ok()
    (await caller.post("/v1/runs", {"id": name, "tasks": {"a": {"manual": True}}})).ok()
    lease, once, budget = (f"/v1/{kind}/{name}" for kind in ("leases", "once", "budgets"))
    tokens = {path: {"token": (await caller.post(path, {"ttl": "1h"})).ok()["token"]} for path in (lease, once)}
    (await caller.put(budget, {"limits": {"requests": {"rate": 1, "per": "1d"}}})).ok()
    ticket = (await caller.post(f"{budget}/take")).ok()["ticket"]
    waits = asyncio.gather(
        waiter.take(name, wait=20),
        waiter.get(f"/v1/watch/{name}", after=1, wait=20),
        waiter.get(f"/v1/runs/{name}", wait=20),
        waiter.post(once, {"wait": 20}),
    )
    turns = [await wait_for(lease, waiter.post(lease, {"wait": 20}))]
    turns += [await wait_for(budget, waiter.post(f"{budget}/take", {"wait": 20}))]

    await caller.publish(name)
    (await caller.put(f"/v1/state/{name}/k", {"value": 2})).ok()
    (await caller.post(f"/v1/runs/{name}/tasks/a/resolve")).ok()
    (await caller.post(f"{once}/done", tokens[once])).ok()
    (await caller.post(f"{lease}/release", tokens[lease])).ok()
    (await caller.post(f"{budget}/settle", {"ticket": ticket, "cost": {"requests": 0}})).ok()

    # Sooner than the waits end, since the last look of a wait would find these without any push.
    (_, watch, run, claim), *grants = await asyncio.wait_for(asyncio.gather(waits, *turns), 15)
    assert (watch.ok()["changes"][0]["value"], run.ok()["state"], claim.json["code"]) == (2, "done", "already_done")
    assert [it.status for it in grants] == [200, 200]


@pytest.mark.parametrize("founder", ["released", "current"])
async def test_both_work_one_namespace_under_the_least_rights_of_the_release(least_rights, release, provider, founder):
    fleet, login = least_rights
    trees = [release.tree, None] if founder == "released" else [None, release.tree]
    by_tree = {it: await start_with_provider(fleet.spawn, provider, tree=it, tick="1h", **login) for it in trees}
    released, current = by_tree[release.tree], by_tree[None]

    async def hand_over(first, second, prefix):
        work = await InFlight(first, prefix).begin()
        assert_none(lost(await work.views_at(released), await work.views_at(current), "in one namespace"))
        await work.finish(second)
        await assert_wakes(second, first, f"{prefix}-wakes")

    await asyncio.gather(hand_over(released, current, "old"), hand_over(current, released, "new"))

    for sidecar in (released, current):
        await assert_audit_is_whole(sidecar)
    async with fleet.redis_client() as redis:
        # The client library names itself, and does not mind being refused.
        assert {entry["object"] for entry in await redis.acl_log()} <= {"client|setinfo"}
    assert "Violation" not in fleet.nats.log_file.read_text()


async def test_a_release_works_on_beside_purges_removed_spaces_and_history_age(least_rights, release):
    fleet, login = least_rights
    released, current = await fleet.spawn(tree=release.tree, **login), await fleet.spawn(**login)

    async def put(key):
        return (await released.put(f"/v1/state/s/{key}", {"value": 1})).ok()["revision"]

    async def until_released_reads(status):
        async def does():
            return (await released.get("/v1/state/s/kept")).status == status

        await eventually(does)

    (await current.put("/v1/spaces/s", {"mode": "push", "max_staleness": "1h", "history_age": "1h"})).ok()
    assert [await put(key) for key in ("kept", "k", "k")] == [1, 2, 3]
    await until_released_reads(200)
    assert (await released.get("/v1/spaces/s")).ok()["local"]["following"]

    (await current.call("DELETE", "/v1/state/s/k", purge="true")).ok()
    changes = (await released.get("/v1/watch/s", after=0)).ok()["changes"]
    assert [it["value"] for it in changes] == [1, None, None, None]
    assert [it["key"] for it in (await released.get("/v1/state/s", at=3)).ok()["items"]] == ["kept"]

    (await current.delete("/v1/spaces/s")).ok()
    await until_released_reads(404)
    assert await put("k") == 6
    async with fleet.redis_client() as redis:
        assert {entry["object"] for entry in await redis.acl_log()} <= {"client|setinfo"}
