"""An erasure reaches what its region has sent to others, and nothing else there."""

import asyncio

from sidecar.messaging.regions.service import RegionService
from tests.harness.traces import places_of
from tests.harness.waiting import eventually
from tests.ops.erasure.test_erasure import KEPT, SECRET, begin, erase, finish
from tests.work.remote_tasks.shorthands import remote
from tests.work.runs.graphs import show, submit
from tests.work.steps.calls import step

LATER = "later-words"


async def until_pending(sidecar, erasure, regions):
    async def is_waiting():
        view = (await sidecar.get(f"/v1/erasures/{erasure['id']}")).ok()
        return (view["state"], view["phase"], view["regions_pending"]) == ("running", "regions", regions)

    await eventually(is_waiting, 60)


async def ids_of(sidecar):
    return {event["id"] for event in await sidecar.events(types="job.>")}


async def test_a_tenants_copies_go_and_a_region_that_is_cut_off_is_named_until_it_has_followed(world):
    fra, sin, sao = await world.start("fra", "sin", "sao", send=["job.>"])
    await sin.subscribe()
    for id in ("dies", "works", "waits"):
        await fra.publish(id=id, tenant="acme", data=SECRET)
    await sin.nack(await sin.take(), outcome="dead")
    delivery = await sin.take()
    await step(sin, delivery, "large", result=SECRET * 1000)
    token = (await sin.post("/v1/once/k", {"delivery": delivery["id"]})).ok()["token"]
    (await sin.post("/v1/once/k/done", {"token": token, "result": SECRET})).ok()
    await sin.publish(id="own", tenant="acme", data=KEPT)
    await sao.publish(id="third", tenant="acme", data=KEPT)
    await fra.publish(id="other", tenant="else", data=KEPT)
    await world.settle()
    world.cut("fra")
    await fra.publish(id="held", tenant="acme", data=SECRET)

    erasure = await begin(fra, tenant="acme")
    await fra.publish(id="later", tenant="acme", data=LATER)

    await until_pending(fra, erasure, ["sao", "sin"])
    assert await places_of(world["fra"], SECRET) == set()
    world.heal()
    await finish(fra, erasure)
    for region, sidecar in (("sin", sin), ("sao", sao)):
        assert await places_of(world[region], SECRET) == set()
        assert await ids_of(sidecar) == {"own", "third", "other", "later"}
    assert sorted(await sin.work_off()) == ["later", "other", "own", "third"]
    (done,) = await sin.events(types="sidecar.erasure.done")
    view = (await sin.get(f"/v1/erasures/{done['subject']}")).ok()
    assert (view["origin"], view["agent"], view["counts"]["events"]) == ("fra", "agent@fra", 3)


async def test_a_run_of_the_same_id_elsewhere_stays_and_a_retired_region_is_not_waited_for(world):
    fra, sin = await world.start("fra", "sin", send=["job.>"])
    await submit(sin, {"a": {"manual": True, "data": KEPT}}, "r")
    await fra.publish(id="copy", run="r", data=SECRET)
    await fra.publish(id="other", run="s")
    await world.settle()

    await erase(fra, run="r")

    assert await places_of(world["sin"], SECRET) == set()
    assert await ids_of(sin) == {"other"}
    assert (await show(sin, "r"))["state"] == "running"

    world.cut("sin")
    erasure = await begin(fra, run="s")
    await until_pending(fra, erasure, ["sin"])
    (await fra.post("/v1/regions/sin/retire")).ok()
    await finish(fra, erasure)


async def test_more_runs_than_a_message_holds_reach_a_region_that_had_lost_the_first_word_of_it(world):
    fra, _ = await world.start("fra", "sin", send=["job.>"])
    runs = [f"r{number:03}" for number in range(205)]
    await asyncio.gather(*(submit(fra, {"a": {"manual": True}}, run, tenant="acme") for run in runs))
    for run in (runs[0], runs[-1]):
        await fra.publish(run=run, data=SECRET)
    await world.settle()
    world.cut("sin")
    erasure = await begin(fra, tenant="acme")
    await until_pending(fra, erasure, ["sin"])

    async def has_told():
        return (await world.status("fra"))["sin"]["pending"] >= 2

    await eventually(has_told)
    await fra.daemon.services[RegionService].pack_all()
    await fra.stop()
    async with world["fra"].jetstream() as jetstream:
        await jetstream.purge_stream(world["fra"].namespace.stream("regions"))
    await world["sin"].advance("3m")  # sooner, it would take the new chain for a second region of that name
    world.heal()
    fra = await world.sidecar("fra")

    assert (await finish(fra, erasure))["runs"] == len(runs)
    assert await places_of(world["sin"], SECRET) == set()


async def test_a_tenants_tasks_abroad_go_also_if_their_run_has_expired_and_a_later_one_stays(world):
    world.plan("fra", "sin")
    fra, sin = await world.sidecar("fra", run_retention="1h"), await world.sidecar("sin")
    await sin.subscribe()
    await world.settle()
    await submit(fra, {"a": remote(data=SECRET)}, "expired", tenant="acme")
    await sin.ack(await sin.take(), result=SECRET)
    assert (await show(fra, "expired", wait=30))["state"] == "done"
    for region in ("fra", "sin"):
        await world[region].advance("3h")

    async def has_expired():
        return (await fra.get("/v1/runs/expired")).status == 404

    await eventually(has_expired)
    world.cut("sin")
    await submit(fra, {"a": remote(data=SECRET)}, "held", tenant="acme")
    erasure = await begin(fra, tenant="acme")
    await submit(fra, {"a": remote(data=LATER)}, "later", tenant="acme")
    await until_pending(fra, erasure, ["sin"])
    world.heal()
    await finish(fra, erasure)

    assert await places_of(world["sin"], SECRET) == await places_of(world["fra"], SECRET) == set()
    delivery = await sin.take()
    assert delivery["event"]["data"] == LATER
    await sin.ack(delivery)
    assert (await show(fra, "later", wait=30))["state"] == "done"
