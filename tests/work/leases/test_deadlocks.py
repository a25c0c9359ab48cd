"""`detect_deadlock`, through HTTP."""

import asyncio

from tests.harness.waiting import eventually


async def deliveries(sidecar, count):
    await sidecar.subscribe()
    await sidecar.publish_many(count)
    return [it["id"] for it in await sidecar.next(max=count)]


def acquire(sidecar, name, delivery, **terms):
    return sidecar.post(f"/v1/leases/{name}", {"delivery": delivery, "ttl": "1h", **terms})


async def waiting(sidecar, name, delivery, **terms):
    async def waiters():
        return (await sidecar.get(f"/v1/leases/{name}")).ok()["waiting"]

    async def has_joined():
        return await waiters() > before

    before = await waiters()
    call = asyncio.create_task(acquire(sidecar, name, delivery, wait=60, detect_deadlock=True, **terms))
    await eventually(has_joined)
    return call


async def test_the_wait_that_would_close_a_cycle_is_refused_with_it(sidecar, other):
    one, two, three = await deliveries(sidecar, 3)
    fences = [(await acquire(sidecar, *it)).ok()["fence"] for it in (("a", one), ("b", two), ("c", three))]
    for_b, for_c = await waiting(other, "b", one), await waiting(sidecar, "c", two)

    refusal = (await acquire(other, "a", three, wait=60, detect_deadlock=True)).ok(409)
    assert refusal["deadlock"] == [
        {"lease": name, "agent": "first", "fence": fence} for name, fence in zip("abc", fences, strict=True)
    ]
    assert "deadlock" not in (await acquire(other, "a", three, wait=0.05)).ok(409)
    assert len((await acquire(other, "c", three, wait=60, detect_deadlock=True)).ok(409)["deadlock"]) == 1
    assert "'delivery'" in (await other.post("/v1/leases/a", {"detect_deadlock": True})).ok(400)["detail"]

    await sidecar.ack({"id": three})
    (await for_c).ok()
    await sidecar.ack({"id": two})
    (await for_b).ok()


async def test_a_semaphore_is_a_deadlock_only_if_every_holder_is_stuck(sidecar):
    one, two, three = await deliveries(sidecar, 3)
    for delivery in (one, two):
        (await acquire(sidecar, "pool", delivery, permits=2)).ok()
    (await acquire(sidecar, "lock", three)).ok()

    async def refusal():
        return (await acquire(sidecar, "pool", three, permits=2, wait=0.05, detect_deadlock=True)).ok(409)

    calls = [await waiting(sidecar, "lock", one)]
    assert "deadlock" not in await refusal()
    calls.append(await waiting(sidecar, "lock", two))
    assert [it["lease"] for it in (await refusal())["deadlock"]] == ["pool", "lock"]

    for delivery, call in zip((three, one), calls, strict=True):
        await sidecar.ack({"id": delivery})
        (await call).ok()
