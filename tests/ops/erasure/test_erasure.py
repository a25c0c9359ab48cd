"""Erasures, through HTTP."""

import json

import pytest

from tests.harness import faults
from tests.harness.traces import places_of
from tests.harness.waiting import eventually
from tests.messaging.artifacts.steps import upload, uri_of
from tests.providers.proxy.conftest import upstream  # noqa: F401
from tests.providers.proxy.recorded import path
from tests.work.archive.moves import QUICK, until_archived
from tests.work.jobs import calls as jobs
from tests.work.runs.graphs import complete, fork, show, submit, task
from tests.work.steps.calls import call, history, step, suspend

SECRET, KEPT = "private-words", "other-words"


def keyed(key):
    return {"headers": {"Idempotency-Key": key}}


async def begin(sidecar, **body):
    return (await sidecar.post("/v1/erasures", body)).ok(202)


async def finish(sidecar, erasure):
    view = (await sidecar.get(f"/v1/erasures/{erasure['id']}", wait=60)).ok()
    assert view["state"] == "done", view
    return {name: count for name, count in view["counts"].items() if count}


async def erase(sidecar, **body):
    return await finish(sidecar, await begin(sidecar, **body))


async def leave_traces(sidecar, upstream, tenant, text):  # noqa: F811
    """Have a tenant's text stored in every way there is. Returns a delivery that is still out, and a `once` token."""
    await sidecar.subscribe(tenant, [f"{tenant}.*"], ack_timeout="9d")
    await submit(sidecar, {"a": {"to": tenant, "data": text}}, f"{tenant}-ended", tenant=tenant, input=text)
    delivery = await sidecar.take(tenant)
    await step(sidecar, delivery, "large", result=text * 1000)
    await sidecar.ack(delivery, result=text)

    await upload(sidecar, text.encode())
    await sidecar.publish(f"{tenant}.dies", tenant=tenant, data=text, artifacts=[uri_of(text.encode())])
    await sidecar.nack(await sidecar.take(tenant), outcome="dead", error=text)

    await sidecar.publish(f"{tenant}.job", tenant=tenant)
    await sidecar.ack(await sidecar.take(tenant), job={"provider": "openai", "id": f"{tenant}-job"})
    (await jobs.hook(sidecar, jobs.ended(f"{tenant}-job") | {"note": text})).ok()
    await jobs.until_job(sidecar, lambda it: it["outcome"], f"{tenant}-job")

    await sidecar.publish(f"{tenant}.sleeps", tenant=tenant, data=text)
    delivery = await sidecar.take(tenant)
    (await sidecar.post(f"/v1/deliveries/{delivery['id']}/steps/small", {"result": text}, **keyed(tenant))).ok()
    upstream.answers(body=json.dumps({"text": text}).encode())
    (await sidecar.post(path(delivery), {"model": "m"})).ok()
    await suspend(sidecar, delivery, "child", approval=text)

    tasks = {"a": {"to": tenant, "undo": {"to": tenant, "data": text}}, "b": {"to": tenant, "needs": ["a"]}}
    await submit(sidecar, tasks, f"{tenant}-running", tenant=tenant)
    await sidecar.ack(await sidecar.take(tenant), result=text)
    delivery = await sidecar.take(tenant)
    (await sidecar.settle("extend", delivery, {"progress": text})).ok()
    claims = [(await sidecar.post(f"/v1/once/{tenant}-{n}", {"delivery": delivery["id"]})).ok() for n in (1, 2)]
    (await sidecar.post(f"/v1/once/{tenant}-1/done", {"token": claims[0]["token"], "result": text})).ok()
    (await sidecar.put(f"/v1/state/{tenant}-notes/k", {"value": text})).ok()
    await sidecar.publish(f"{tenant}.waits", tenant=tenant, data=text)
    return delivery, claims[1]["token"]


async def test_a_tenants_text_is_nowhere_afterwards_and_anothers_is_everywhere(fleet, upstream):  # noqa: F811
    sidecar = await jobs.start(fleet, upstream, watchdog_tick=3600, **QUICK)
    held, token = await leave_traces(sidecar, upstream, "acme", SECRET)
    others, _ = await leave_traces(sidecar, upstream, "else", KEPT)
    await until_archived(fleet, "acme-ended", "else-ended")
    await eventually(lambda: has_place(fleet, SECRET, "stream copies"))
    before = await places_of(fleet, SECRET)
    streams = {f"stream {it}" for it in ("log", "copies", "blobs", "archive", "artifacts", "journal")}
    assert before > streams | {"receipt", "once", "records", "job_payload", "work_values", "values", "pointers"}

    erasure = await begin(sidecar, tenant="acme", spaces=["acme-notes"])
    await sidecar.publish("acme.later", tenant="acme", id="later")
    (await sidecar.settle("ack", held, {"emit": [{"type": "acme.x", "data": SECRET}]})).problem(409, "delivery_lost")
    counts = await finish(sidecar, erasure)
    (await sidecar.post("/v1/once/acme-2/done", {"token": token, "result": "late"})).ok()

    assert await places_of(fleet, SECRET) == set()
    assert await places_of(fleet, KEPT) == before
    assert counts.pop("events") > 10
    others_counts = {"dead_letters": 1, "jobs": 1, "once": 2, "receipts": 1, "artifacts": 1, "spaces": 1}
    assert counts == {"runs": 3, "deliveries": 2, **others_counts}
    for key in ("acme-1", "acme-2"):
        once = (await sidecar.get(f"/v1/once/{key}")).ok()
        assert (once["state"], once.get("result")) == ("done", None)
    assert [it["event"]["id"] for it in await sidecar.next("acme", max=10)] == ["later"]
    assert (await sidecar.get("/v1/runs", tenant="acme")).ok()["runs"] == []
    await sidecar.ack(others)
    assert (await show(sidecar, "else-ended"))["tasks"]["a"]["result"] == KEPT
    await faults.until_audited(fleet, "erasure.done")
    await faults.assert_chain_is_whole(fleet)
    await fleet.start("after")  # its gate finds the log whole


async def has_place(fleet, marker, place):
    return place in await places_of(fleet, marker)


async def test_a_run_goes_with_its_descendants_its_forks_and_the_copies_in_other_work(fleet):
    sidecar = await fleet.start(**QUICK)
    await sidecar.subscribe(ack_timeout="9d")
    shared, own = b"shared with another run", SECRET.encode()
    for data in (shared, own):
        await upload(sidecar, data)
    await submit(sidecar, {"a": task()}, "r", input=SECRET, artifacts=[uri_of(shared), uri_of(own)])
    parent = await sidecar.take()

    await submit(sidecar, {"a": task()}, "watcher", artifacts=[uri_of(shared)])
    watcher = await sidecar.take()
    await sidecar.publish()
    plain = await sidecar.take()
    await sidecar.publish("note", run="r", data=SECRET * 1000)
    for delivery in (watcher, plain):
        assert SECRET in (await step(sidecar, delivery, "heard", event={"type": "note"}))["result"]["data"]

    await suspend(sidecar, parent, "child", ask={"to": "work", "data": SECRET})
    await sidecar.ack(await sidecar.take(), result=SECRET)
    await sidecar.ack(await sidecar.take(), result=SECRET)
    assert SECRET in (await call(sidecar, watcher, "ended", run={"id": "r"}, wait=10)).body.decode()
    await step(sidecar, watcher, "own", result=KEPT)
    await sidecar.ack(watcher)
    await fork(sidecar, [], "f")
    await fork(sidecar, [], "g", source="f")
    await until_archived(fleet, "r", "f", "g", "watcher")

    counts = await erase(sidecar, run="r")
    assert (counts["runs"], counts["steps"], counts["artifacts"]) == (4, 3, 1)
    assert await places_of(fleet, SECRET) == set()
    assert "stream artifacts" in await places_of(fleet, shared.decode())
    assert [it["id"] for it in (await sidecar.get("/v1/runs")).ok()["runs"]] == ["watcher"]
    steps = await history(sidecar, run="watcher")
    assert {name: (it["state"], it["error"]) for name, it in steps.items()} == {
        "heard": ("failed", "erased"),
        "ended": ("failed", "erased"),
        "own": ("done", None),
    }
    assert (await step(sidecar, plain, "heard"))["error"] == "erased"

    await submit(sidecar, {"a": task()}, "r")
    await complete(sidecar, "a")
    assert (await show(sidecar, wait=10))["state"] == "done"


@pytest.mark.durability("journal")
async def test_an_erasure_goes_on_after_its_sidecar_is_killed_and_redis_is_lost(own_fleet):
    other = await own_fleet.start("other", **QUICK)
    doomed = await own_fleet.spawn("doomed")
    await other.subscribe(fair={})
    for batch in range(4):
        await other.publish_many(500, prefix=f"a{batch}-", tenant="acme", data=SECRET)
    await other.publish_many(50, prefix="b", tenant="else", data=KEPT)
    for number in range(40):
        await submit(other, {"a": task(data=SECRET)}, f"r{number}", tenant="acme")

    erasure = await begin(doomed, tenant="acme")
    doomed.process.kill()
    await faults.flush_redis(own_fleet)
    await faults.back_in_service(other)
    counts = await finish(other, erasure)
    assert (counts["runs"], counts["deliveries"]) == (40, 2000)
    assert await places_of(own_fleet, SECRET) == set()
    assert len(await other.next(max=500)) == 50


@pytest.mark.durability("redis")
async def test_what_an_erasure_refuses(fleet, sidecar):
    assert "'run'" in (await sidecar.post("/v1/erasures", {})).problem(400)
    assert "not both" in (await sidecar.post("/v1/erasures", {"run": "r", "tenant": "t"})).problem(400)
    (await sidecar.get("/v1/erasures/none")).problem(404)
    assert (await sidecar.get("/v1/namespace")).ok()["format"] == 1

    policies = json.dumps({"bound": {"operator": ["erasures"], "tenants": ["acme"]}, "plain": {"tenants": ["acme"]}})
    bound, plain = [await fleet.start(name, policies=policies) for name in ("bound", "plain")]
    (await plain.post("/v1/erasures", {"tenant": "acme"})).problem(403)
    for body in ({"tenant": "else"}, {"run": "r"}, {"tenant": "acme", "spaces": ["shared"]}):
        (await bound.post("/v1/erasures", body)).problem(403)

    await sidecar.publish(tenant="acme", id="same")
    first = (await bound.post("/v1/erasures", {"tenant": "acme"}, **keyed("k"))).ok(202)
    assert await finish(bound, first) == {"events": 1}
    assert (await sidecar.publish(tenant="acme", id="same"))["duplicate"]
    await sidecar.publish(tenant="acme", id="new")
    assert (await bound.post("/v1/erasures", {"tenant": "acme"}, **keyed("k"))).ok(202)["id"] == first["id"]
    assert [it["id"] for it in await sidecar.events(types="job.*")] == ["new"]


async def test_a_repeated_request_does_not_wait_for_the_outbox_again(sidecar, monkeypatch):
    erasure = (await sidecar.post("/v1/erasures", {"tenant": "acme"}, **keyed("k"))).ok(202)
    await finish(sidecar, erasure)
    monkeypatch.delattr("sidecar.ops.erasure.removing.Removal._find_bounds")

    again = (await sidecar.post("/v1/erasures", {"tenant": "acme"}, **keyed("k"))).ok(202)

    assert (again["id"], again["state"]) == (erasure["id"], "done")
