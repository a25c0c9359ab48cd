"""Steps, recorded calls, schedules and the archive under the rights in docs/guides/security.md, and without them."""

from tests.core.process.test_backends import ARCHIVE_SUBJECTS, BLOB_SUBJECTS, assert_nothing_was_refused, granting
from tests.core.process.test_backends import guarded as guarded
from tests.harness.doctor import troubles
from tests.harness.waiting import eventually
from tests.providers.proxy.rig import providers
from tests.providers.proxy.standin import StandIn
from tests.work.archive.moves import QUICK, chat
from tests.work.runs.graphs import show, task
from tests.work.steps.calls import again, call, history, step, suspend

LARGE = "x" * 20_000


async def scheduled_task(fleet, upstream, **settings):
    sidecar = await fleet.start(durability="redis", providers=providers(upstream, budget=None), **QUICK | settings)
    await sidecar.subscribe()
    (await sidecar.put("/v1/schedules/s", {"every": "1d", "run": {"tasks": {"a": task()}}})).ok()
    (await sidecar.post("/v1/schedules/s/trigger")).ok()
    delivery = await sidecar.take()
    return sidecar, delivery, delivery["event"]["run"]


async def stores(sidecar):
    return {it["name"]: it for it in (await sidecar.get("/v1/stores")).ok()["stores"]}


@granting("", BLOB_SUBJECTS + ARCHIVE_SUBJECTS)
async def test_the_documented_rights_are_enough_and_both_streams_are_watched(guarded):
    fleet, login = guarded
    async with StandIn() as upstream:
        sidecar, delivery, run = await scheduled_task(fleet, upstream, archive_max_bytes="8MiB", **login)
        await step(sidecar, delivery, "large", result=LARGE)
        await chat(sidecar, delivery)
        await suspend(sidecar, delivery, "nap", sleep=0.05)
        delivery = await sidecar.take()
        assert (await chat(sidecar, delivery)).headers["Sidecar-Replayed"] == "true"
    await sidecar.ack(delivery)

    async def is_archived():
        async with fleet.redis_client() as redis:
            return not await redis.keys("*:run:*")

    await eventually(is_archived)
    assert (await history(sidecar, run=run))["large"]["result"] == LARGE
    found = await stores(sidecar)
    assert found["blobs"]["bytes"] > len(LARGE) > found["archive"]["bytes"] > 0
    assert (found["blobs"]["limit_bytes"], found["archive"]["limit_bytes"]) == (4 * 2**30, 8 * 2**20)
    metrics = (await sidecar.get("/metrics")).body.decode()
    assert "sidecar_blobs_bytes{" in metrics and "sidecar_archive_limit_bytes{" in metrics
    await sidecar.stop()
    await assert_nothing_was_refused(fleet)


async def test_a_missing_right_is_named_and_stops_only_what_needs_it(guarded, caplog):
    fleet, login = guarded
    async with StandIn() as upstream:
        sidecar, delivery, run = await scheduled_task(fleet, upstream, **login)
        assert "may not publish to $JS.API.STREAM.INFO.sidecar_prod_blobs" in (
            await call(sidecar, delivery, "large", result=LARGE)
        ).problem(503)
        await step(sidecar, delivery, "small", result=1)
        assert (await chat(sidecar, delivery)).headers["Sidecar-Not-Recorded"] == "backend_unavailable"
    await sidecar.ack(await again(sidecar, delivery))

    def warned(message):
        return "".join(it.reason for it in caplog.records if it.message == message)

    assert "sidecar_prod_blobs" in warned("a call was not recorded")
    await eventually(lambda: "sidecar_prod_archive" in warned("ended runs stay in Redis"))
    assert set(await stores(sidecar)) == {"log", "audit", "copies", "redis"}
    later = await fleet.start("later", durability="redis", nats_replicas=1, **login)
    assert (await show(later, run))["state"] == "done"
    found = await troubles(fleet, durability="redis", **login)
    assert all(f"warning The NATS user may not use sidecar_prod_{it}" in found for it in ("blobs", "archive"))
