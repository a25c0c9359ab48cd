"""An erasure beside other work, backups, faults and older releases."""

import asyncio
import json

import nats

from tests.harness import faults
from tests.harness.traces import places_of
from tests.harness.waiting import eventually
from tests.ops.erasure.test_erasure import KEPT, SECRET, begin, erase, finish, has_place
from tests.providers.proxy.conftest import rig, upstream  # noqa: F401
from tests.providers.proxy.recorded import path
from tests.providers.proxy.standin import sse
from tests.providers.proxy.test_cost import ASK, rows, start
from tests.work.jobs import calls as jobs
from tests.work.runs.graphs import listed, submit, task
from tests.work.steps.calls import suspend


async def test_only_its_own_jobs_events_go_and_none_of_them_becomes_a_dead_letter(fleet, upstream):  # noqa: F811
    sidecar = await jobs.start(fleet, upstream, watchdog_tick=3600)
    await sidecar.subscribe("ends", ["sidecar.job.*", "sidecar.webhook.*"])
    for id, provider, tenant in [("event", "openai", "acme"), ("j", "openai", "else"), ("j", "farm", "acme")]:
        await jobs.register(sidecar, id, provider, tenant=tenant)
    (await jobs.hook(sidecar, {"render": {"id": "j", "state": "busy"}, "note": SECRET}, "farm")).ok()
    (await jobs.hook(sidecar, jobs.ended("j") | {"note": KEPT})).ok()
    await sidecar.until_status("ends", backlog=2)

    erasure = await begin(sidecar, tenant="acme")
    await sidecar.publish("later", tenant="acme", subject="j")
    await finish(sidecar, erasure)
    assert await places_of(fleet, SECRET) == set()
    assert [it["event"]["tenant"] for it in await sidecar.next("ends", max=10)] == ["else"]
    assert await sidecar.dead() == []
    assert len(await sidecar.events(types="later,sidecar.ingress.*")) == 2


async def test_a_child_of_a_plain_event_goes_with_the_run_that_the_event_names(fleet, sidecar):
    await sidecar.subscribe()
    for run, tenant, named in [("r", None, "else"), ("s", "acme", None), ("t", "acme", "else")]:
        await submit(sidecar, {"a": {"manual": True}}, run, tenant=tenant)
        await sidecar.publish(run=run, **{"tenant": named} if named else {})
        await suspend(sidecar, await sidecar.take(), "c", run={"id": f"of-{run}", "tasks": {"a": {"manual": True}}})
    await erase(sidecar, run="r")
    await erase(sidecar, tenant="acme")
    assert await listed(sidecar) == ["of-t"]


async def test_nothing_leaves_nats_amid_a_backup_and_nothing_comes_back_after_a_crash(own_fleet):
    sidecar = await own_fleet.start()
    await sidecar.subscribe(fair={})
    (await sidecar.put("/v1/tenants/else", {"weight": 2})).ok()
    await submit(sidecar, {"a": task(data=SECRET)}, tenant="acme")
    events = [{"type": "job.x", "tenant": it, "data": text} for it, text in [("else", KEPT), ("acme", SECRET)] * 200]
    (await sidecar.post("/v1/events", events)).ok(202)

    async def answer(question):
        asked.set()
        await question.respond(b"saving")

    backup, asked = await nats.connect(own_fleet.nats.url), asyncio.Event()
    await backup.subscribe(own_fleet.namespace.subject("backup"), cb=answer)
    await backup.flush()
    erasure = await begin(sidecar, tenant="acme")
    await asyncio.wait_for(asked.wait(), 20)
    assert (await sidecar.get(f"/v1/erasures/{erasure['id']}", wait=0.5)).ok()["counts"]["events"] == 0
    await backup.close()
    await finish(sidecar, erasure)

    await faults.crash(own_fleet.nats)
    await faults.back_in_service(sidecar)
    await faults.flush_redis(own_fleet)
    await faults.recover(sidecar)
    await sidecar.until_status(backfilling=False, backlog=200)
    view = (await sidecar.get("/v1/tenants/else")).ok()
    assert (view["weight"], view["backlog"]) == (2, 200)
    assert await places_of(own_fleet, SECRET) == set()
    assert [it["event"]["data"] for it in await sidecar.next(max=500)] == [KEPT] * 200


async def test_what_was_queued_before_pointers_named_their_tenant(fleet, monkeypatch):
    sidecar = await fleet.start()
    await sidecar.subscribe()
    with monkeypatch.context() as older:
        older.setattr("sidecar.core.log.entries.tenant_name", lambda _: None)
        older.setattr("sidecar.messaging.events.models.tenant_name", lambda _: None)
        for tenant, text in [(42, SECRET), (7, KEPT)] * 2:
            await sidecar.publish(tenant=tenant, data=text)
        for delivery in await sidecar.next(max=2):
            await sidecar.nack(delivery, outcome="dead")
    await eventually(lambda: has_place(fleet, SECRET, "stream copies"))
    counts = await erase(sidecar, tenant=42)
    assert (counts["deliveries"], counts["dead_letters"]) == (1, 1)
    assert await places_of(fleet, SECRET) == set()
    assert [it["event"]["data"] for it in await sidecar.next(max=10)] == [KEPT]
    assert json.dumps(await sidecar.dead()).count(KEPT) == 1


async def test_capped_work_and_an_open_call_go_and_the_usage_totals_stay(fleet, rig):  # noqa: F811
    sidecar = await start(rig)
    await sidecar.subscribe(fair={}, ack_timeout="1h")
    (await sidecar.put("/v1/tenants/acme", {"max_cost": {"usd": 1, "per": "month"}})).ok()
    await submit(sidecar, {"a": task(data=SECRET)}, "capped-run", max_cost=0.15)
    delivery = await sidecar.take()
    for status in (200, 402):
        (await sidecar.post(path(delivery), ASK | {"user": str(status)})).ok(status)
    await sidecar.nack(delivery, delay=0)

    await sidecar.publish_many(3, tenant="acme", data=SECRET)
    calling, paying = await sidecar.next(max=2)
    rig.upstream.stalls(*sse({"choices": [{"delta": {"content": SECRET * 60_000}}]}))
    call = asyncio.create_task(sidecar.post(path(calling), ASK | {"stream": True}))
    await eventually(lambda: len(rig.upstream.seen) == 2)
    (await sidecar.post(f"/v1/deliveries/{paying['id']}/usage", {"usd": 2})).ok()
    assert await sidecar.next(wait=0) == []
    assert {"capped", "capped_by"} < await places_of(fleet, "capped")

    await erase(sidecar, run="capped-run")
    await erase(sidecar, tenant="acme")
    await asyncio.wait_for(asyncio.gather(call, rig.upstream.cancelled.wait(), return_exceptions=True), 10)
    assert await places_of(fleet, SECRET) == set()
    assert {name: it["usd"] >= 0.081 for name, it in (await rows(sidecar, 2, "tenant")).items()} == {
        None: True,
        "acme": True,
    }
    async with fleet.redis_client() as redis:
        kinds = {it.decode().removeprefix(fleet.key("")).split(":")[0] for it in await redis.keys(fleet.key("*"))}
    assert not {it for it in kinds if it.startswith(("run", "reserv", "work", "load"))} | kinds & {
        "capped",
        "capped_by",
    }
    view = (await sidecar.get("/v1/tenants/acme")).ok()
    assert (view["capped"], view["backlog"], view["in_flight"]) == (True, 0, 0)
