from tests.work.steps.calls import one, step, suspend


async def test_a_step_is_beneath_its_attempt_unless_the_work_was_suspended_for_it(fleet, sidecar, receiver):
    delivery = await one(sidecar)
    await step(sidecar, delivery, "charge", result="confidential")
    await suspend(sidecar, delivery, "nap", sleep="1h", timeout=0.05)
    await sidecar.ack(await sidecar.take())

    assert await receiver.final_outline(sidecar) == [
        "publish job.ready",
        "publish job.ready > process work",
        "publish job.ready > process work",
        "publish job.ready > process work > step result",
        "publish job.ready > step sleep",
    ]
    nap = await receiver.one("step sleep")
    assert (nap.attributes["sidecar.step.name"], nap.has_failed) == ("nap", True)
    assert b"confidential" not in receiver.bytes
