"""An error in Lua skips nothing else, and is a 500 for the callers whom it concerns."""

import logging

import pytest

from sidecar.features import FEATURES
from tests.core.lua.faulty import FAULTY
from tests.harness.faults import until_audited
from tests.harness.waiting import eventually
from tests.ops.metrics.scraping import scrape


@pytest.fixture
def no_errors_logged():
    """Here errors are expected."""


@pytest.fixture
async def sidecar(fleet):
    return await fleet.start(features=[*FEATURES, FAULTY])


def misbehave(sidecar, name, fault="none", key=None):
    return sidecar.post(f"/v1/faulty/{name}", {"fault": fault}, headers={"Idempotency-Key": key} if key else None)


def failures(caplog):
    return [(it.script, it.reason) for it in caplog.records if it.levelno == logging.ERROR]


async def stored(fleet, name):
    """Whether the script's deferred step and its field of the meta hash were written."""
    async with fleet.redis_client() as redis:
        return await redis.sismember(fleet.key("saved"), name), await redis.hexists(fleet.key("meta"), f"faulty_{name}")


async def announced(sidecar):
    return sorted(event["subject"] for event in await sidecar.events(types="faulty.ran"))


async def spoil(fleet, key):
    await fleet.write("SET", fleet.key(key), "of the wrong type")


@pytest.mark.parametrize(
    "fault, script, place",
    [
        ("script", "misbehave", "misbehave.lua:12"),
        ("step", "(deferred)", "misbehave.lua:2"),
        ("meta", "misbehave", ":13"),
        ("emit", "misbehave", "misbehave.lua:15"),
    ],
)
async def test_all_that_belongs_to_the_writes_before_an_error_stands(fleet, sidecar, caplog, fault, script, place):
    (await misbehave(sidecar, "a", fault)).problem(500, "internal")

    assert await stored(fleet, "a") == (True, True)
    assert await announced(sidecar) == ["a"]
    assert [record["name"] for record in await until_audited(fleet, "faulty.ran")] == ["a"]
    [(logged_script, reason)] = failures(caplog)
    assert logged_script == script and place in reason
    shown = await scrape(sidecar)
    assert (shown.value("script_failures_total", script=script), shown.value("gate_closures_total")) == (1, 0)


async def test_a_failed_step_fails_the_calls_that_asked_for_it_and_no_other_of_the_batch(fleet, sidecar, caplog):
    calls = [{"name": "a", "fault": "step"}, {"name": "b", "fault": "none"}, {"name": "c", "fault": "step"}]

    assert (await sidecar.post("/v1/faulty", {"calls": calls})).ok() == [500, 200, 500]

    assert len(failures(caplog)) == 1
    assert [await stored(fleet, name) for name in "abc"] == [(True, True)] * 3


async def test_a_repeat_of_a_failed_call_runs_again_and_is_not_answered_from_a_receipt(sidecar):
    (await misbehave(sidecar, "a", "step", key="k")).problem(500)
    (await misbehave(sidecar, "a", "step", key="k")).problem(500)

    assert [(await misbehave(sidecar, "a", key="other")).ok() for _ in range(2)] == [3, 3]


async def test_a_repeat_in_the_same_batch_fails_with_the_call_that_it_repeats(sidecar):
    call = {"name": "a", "fault": "step", "receipt": "k"}

    assert (await sidecar.post("/v1/faulty", {"calls": [call, call]})).ok() == [500, 500]


async def test_emits_that_the_outbox_refuses_still_reach_the_log(fleet, sidecar, caplog):
    await spoil(fleet, "outbox")

    (await misbehave(sidecar, "a")).problem(500)

    assert await stored(fleet, "a") == (True, True)
    assert await announced(sidecar) == ["a"]
    assert "outbox.lua:9" in failures(caplog)[0][1]


async def test_audit_lines_that_cannot_be_stored_fail_the_call_but_not_the_meta_write(fleet, sidecar, caplog):
    await spoil(fleet, "audit")

    (await misbehave(sidecar, "a")).problem(500)

    assert await stored(fleet, "a") == (True, True)
    assert "(closing)" in dict(failures(caplog))


async def test_a_reply_that_cannot_be_read_fails_its_batch_and_not_the_sidecar(fleet, caplog):
    sidecar = await fleet.start(features=[*FEATURES, FAULTY], tick=0.1)

    async def has_announced_both():
        return await announced(sidecar) == ["a", "b"]

    (await misbehave(sidecar, "a", "reply")).problem(500)

    assert "misbehave" in failures(caplog)[0][1]
    assert (await misbehave(sidecar, "b")).ok() == 1
    await eventually(has_announced_both)


async def test_ticks_that_fail_do_not_end_the_sidecar(fleet, caplog):
    sidecar = await fleet.start(tick=0.1)
    await spoil(fleet, "instances")

    async def has_failed_twice():
        return [script for script, _ in failures(caplog)].count("tick") >= 2

    await eventually(has_failed_twice)
    await sidecar.subscribe()
    await sidecar.publish(id="e")
    assert await sidecar.work_off() == ["e"]


async def test_a_right_that_is_taken_away_closes_the_gate(own_fleet):
    sidecar = await own_fleet.start(features=[*FEATURES, FAULTY])
    async with own_fleet.redis_client() as redis:
        await redis.execute_command("ACL", "SETUSER", "default", "-rpush")

    (await misbehave(sidecar, "a")).problem(500)

    await sidecar.until_closed("RPUSH")
