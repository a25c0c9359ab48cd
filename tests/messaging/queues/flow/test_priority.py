from tests.messaging.queues.flow.steps import ids, publish


async def test_a_higher_priority_goes_first_and_the_oldest_among_equals(sidecar, other):
    await sidecar.subscribe()
    await publish(sidecar, *({"id": str(n), "priority": it} for n, it in enumerate([0, None, 9, 5, "9", 4, 6])))
    assert await other.work_off() == list("2461350")


async def test_it_never_reorders_within_an_order(sidecar):
    for order in ("subject", "strict"):
        await sidecar.subscribe(order, order=order)
    await publish(
        sidecar,
        {"id": "a1", "subject": "a", "priority": 0},
        {"id": "a2", "subject": "a", "priority": 9},
        {"id": "b1", "subject": "b", "priority": 7},
    )
    assert await sidecar.work_off("subject") == ["b1", "a1", "a2"]
    assert await sidecar.work_off("strict") == ["a1", "a2", "b1"]


async def test_binary_mode_and_emits_carry_it(sidecar):
    await sidecar.subscribe()
    await sidecar.publish_many(2)
    cause = await sidecar.take()
    headers = {"ce-specversion": "1.0", "ce-type": "job.ready", "ce-id": "binary", "ce-priority": "7"}
    (await sidecar.post("/v1/events", b"{}", headers=headers)).ok(202)
    await sidecar.ack(cause, emit=[{"type": "job.ready", "id": "emitted", "priority": 8}])

    assert await sidecar.work_off() == ["emitted", "binary", "e1"]


async def test_it_lasts_through_a_back_fill_a_retry_and_a_dead_letter(sidecar):
    await publish(sidecar, {"id": "usual"}, {"id": "urgent", "priority": 9})
    await sidecar.subscribe()
    await sidecar.until_status(backfilling=False)
    await sidecar.nack(await sidecar.take(), delay=0)
    await sidecar.nack(await sidecar.take(), outcome="dead")
    (await sidecar.post("/v1/dead/retry", {"subscription": "work"})).ok()

    assert ids(await sidecar.next(max=2)) == ["urgent", "usual"]
