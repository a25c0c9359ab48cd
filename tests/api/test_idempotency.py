import pytest

KEY = {"Idempotency-Key": "once"}


@pytest.fixture
async def replica(fleet):
    """Another sidecar of the same agent."""
    return await fleet.start("first")


async def test_a_repeated_next_gets_the_same_deliveries(sidecar, replica, other):
    await sidecar.subscribe()
    await sidecar.publish_many(3)

    first, repeat, another_agent = [
        (await it.post("/v1/subscriptions/work/next", headers=KEY)).ok() for it in (sidecar, replica, other)
    ]

    assert repeat == first
    assert another_agent["deliveries"][0]["event"]["id"] == "e1"
    assert await sidecar.work_off() == ["e2"]


async def test_a_repeated_empty_next_claims_nothing(sidecar, replica):
    await sidecar.subscribe()
    assert (await sidecar.post("/v1/subscriptions/work/next", headers=KEY, wait=0.05)).ok() == {"deliveries": []}
    await sidecar.publish()

    assert (await replica.post("/v1/subscriptions/work/next", headers=KEY)).ok() == {"deliveries": []}


async def test_a_repeated_ack_with_next_gets_the_first_answer(sidecar, replica):
    await sidecar.subscribe()
    await sidecar.publish_many(3)
    delivery = await sidecar.take()

    first, repeat = [
        (await it.settle("ack", delivery, {"emit": [{"type": "out"}]}, headers=KEY, next=1)).ok()
        for it in (sidecar, replica)
    ]

    assert (repeat, first["duplicate"], len(first["deliveries"])) == (first, False, 1)
    assert (await sidecar.status())["backlog"] == 1


async def test_a_repeated_batch_of_acks_gets_the_first_answer(sidecar, replica):
    await sidecar.subscribe()
    await sidecar.publish_many(2)
    acks = [{"id": it["id"], "emit": [{"type": "out"}]} for it in await sidecar.next(max=2)]

    first, repeat = [(await it.post("/v1/acks", acks, headers=KEY)).ok() for it in (sidecar, replica)]

    assert repeat == first
    assert len({it["emitted"][0] for it in first["acks"]}) == 2


async def test_a_repeated_extend_or_nack_changes_nothing(sidecar, replica):
    await sidecar.subscribe()
    await sidecar.publish()
    delivery = await sidecar.take()
    extended = (await sidecar.settle("extend", delivery, headers=KEY)).ok()
    nacked = (await sidecar.settle("nack", delivery, {"delay": 0}, headers=KEY)).ok()
    await sidecar.take()

    assert (await replica.settle("extend", delivery, headers=KEY)).ok() == extended
    assert (await replica.settle("nack", delivery, {"delay": 0}, headers=KEY)).ok() == nacked
    assert (await sidecar.status())["in_flight"] == 1


async def test_repeated_changes_to_a_subscription_do_not_undo_later_ones(sidecar, replica):
    path = "/v1/subscriptions/work"
    created = (await sidecar.put(path, {"max_attempts": 2}, headers=KEY)).ok(201)
    (await sidecar.post(f"{path}/pause", headers=KEY)).ok()
    (await sidecar.delete(path, headers=KEY)).ok()
    await sidecar.subscribe(max_attempts=5)

    assert (await replica.put(path, {"max_attempts": 2}, headers=KEY)).ok(201) == created
    assert (await replica.post(f"{path}/pause", headers=KEY)).ok()["paused"] is True
    (await replica.delete(path, headers=KEY)).ok()

    status = await sidecar.status()
    assert (status["max_attempts"], status["paused"]) == (5, False)


async def test_repeated_calls_on_dead_letters_get_the_first_answer(sidecar, replica):
    await sidecar.subscribe()
    await sidecar.publish_many(3)
    for delivery in await sidecar.next(max=3):
        await sidecar.nack(delivery, outcome="dead")
    retried, dropped, _ = await sidecar.dead()

    for it in (sidecar, replica):
        (await it.post(f"/v1/dead/{retried['id']}/retry", headers=KEY)).ok()
        (await it.delete(f"/v1/dead/{dropped['id']}", headers=KEY)).ok()
        assert (await it.post("/v1/dead/retry", {"subscription": "work"}, headers=KEY)).ok()["retried"] == 1
        for delivery in await it.next(max=3):
            await it.nack(delivery, outcome="dead")

    assert len(await sidecar.events(types="sidecar.delivery.dead")) == 5


async def test_a_failure_is_not_remembered(sidecar):
    (await sidecar.post("/v1/subscriptions/work/pause", headers=KEY)).problem(404)
    await sidecar.subscribe()

    assert (await sidecar.post("/v1/subscriptions/work/pause", headers=KEY)).ok()["paused"] is True
