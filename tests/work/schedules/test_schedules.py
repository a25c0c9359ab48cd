"""Schedules, through HTTP."""

import asyncio
import json
from datetime import datetime

import pytest

from sidecar.core import timing
from tests.cli.conftest import bare_cli, cli  # noqa: F401
from tests.harness import faults
from tests.harness.client import segment
from tests.harness.waiting import eventually

TICK = {"type": "clock.tick", "data": {"n": 1.0}}
RUN = {"tasks": {"report": {"to": "work"}}}
PATH = "/v1/schedules/s"


async def put(sidecar, **fields):
    return (await sidecar.put(PATH, fields)).ok()


async def show(sidecar, **query):
    return (await sidecar.get(PATH, **query)).ok()


async def trigger(sidecar, **options):
    return (await sidecar.post(f"{PATH}/trigger", **options)).ok()


async def slots(sidecar, at_least=0):
    """In seconds."""

    async def found():
        events = await sidecar.events(types="clock.tick")
        return len(events) >= at_least and [[datetime.fromisoformat(it["id"][2:]).timestamp() for it in events]]

    return (await eventually(found, timeout=60, interval=0.1))[0]


async def state_of(sidecar, run):
    reply = await sidecar.get(f"/v1/runs/{segment(run)}")
    return reply.status == 200 and reply.ok()["state"]


async def next_hour(fleet):
    """Just past it, so that its slot is not a missed one."""
    await fleet.advance(3600 - await fleet.now() % 3600 + 1)


async def until_last(sidecar, outcome):
    async def last():
        found = (await show(sidecar))["last"]
        return found and found["outcome"] == outcome and found

    return await eventually(last)


async def test_a_slot_publishes_its_event_as_the_schedules_agent(fleet, sidecar, other):
    created = (await sidecar.put(PATH, {"cron": " @Hourly", "event": TICK})).ok(201)
    assert (created["cron"], created["last"], len(created["next"])) == ("@hourly", None, 5)
    await sidecar.stop()
    await next_hour(fleet)

    last = await until_last(other, "fired")
    (event,) = await eventually(lambda: other.events(types="clock.tick"))
    assert event["id"] == last["id"] == "s@" + created["next"][0].replace(".000", "")
    assert (event["agent"], repr(event["data"])) == ("first", "{'n': 1.0}")
    assert (await show(other))["next"][0] == created["next"][1]


async def test_each_slot_fires_once_through_kills_and_repeated_declarations(fleet, monkeypatch):
    monkeypatch.setattr(timing, "ROLL_CALL_SECONDS", 10)  # or a late answer would make a slot a missed one
    declared = json.dumps({"s": {"every": "1s", "catch_up": "none", "event": TICK}})
    processes = [await fleet.spawn(f"p{number}", schedules=declared, tick=0.5) for number in range(2)]
    for victim in (0, 1, 0):
        await slots(processes[1 - victim], len(await slots(processes[1 - victim])) + 2)
        processes[victim].kill()
        processes[victim].launch()
        await processes[victim].until_ready()
    fired = await slots(processes[0], len(await slots(processes[0])) + 2)
    assert sorted(fired) == [min(fired) + step for step in range(len(fired))]
    assert len(await faults.until_audited(fleet, "schedule.created")) == 1


@pytest.mark.parametrize(("catch_up", "count"), [("none", 0), ("last", 1), ("all", 1000)])
async def test_after_a_long_absence_it_catches_up_as_asked(fleet, sidecar, catch_up, count):
    await put(sidecar, every="1h", catch_up=catch_up, event=TICK)
    await sidecar.stop()
    await fleet.advance(3600 * 1500 - await fleet.now() % 3600 + 60)
    sidecar = await fleet.start()
    await faults.until_audited(fleet, "schedule.missed")
    latest = await fleet.now() // 3600 * 3600
    assert await slots(sidecar, count) == [latest - 3600 * back for back in reversed(range(count))]
    await next_hour(fleet)
    assert (await slots(sidecar, count + 1))[count:] == [latest + 3600]


async def test_a_short_time_with_only_a_killed_sidecar_counts_as_an_absence(fleet):
    process = await fleet.spawn()
    await put(process, every="1h", catch_up="none", event=TICK)
    process.kill()
    await next_hour(fleet)
    sidecar = await fleet.start()
    await faults.until_audited(fleet, "schedule.missed")
    assert await slots(sidecar) == []


@pytest.mark.parametrize(
    ("overlap", "outcome", "states"),
    [
        ("skip", "skipped", ["running", False]),
        ("allow", "fired", ["running", "running"]),
        ("Cancel", "fired", ["cancelled", "running"]),
        ("queue", "queued", ["running", False]),
    ],
)
async def test_a_slot_that_meets_the_last_run(fleet, sidecar, overlap, outcome, states):
    await put(sidecar, every="1h", overlap=overlap, run=RUN)
    first = await trigger(sidecar)
    await next_hour(fleet)

    async def second():
        last = (await show(sidecar))["last"]
        return last["id"] != first["id"] and last

    last = await eventually(second)
    assert last["outcome"] == outcome
    assert [await state_of(sidecar, it["id"]) for it in (first, last)] == states


async def test_one_run_is_queued_and_starts_when_the_last_ends(sidecar):
    await sidecar.subscribe()
    await put(sidecar, cron="@yearly", overlap="queue", run=RUN)
    firings = [await trigger(sidecar) for _ in range(3)]
    assert [it["outcome"] for it in firings] == ["fired", "queued", "skipped"]
    await sidecar.ack(await sidecar.take())
    assert (await sidecar.take())["event"]["run"] == firings[1]["id"]
    assert (await show(sidecar))["queued"] is None


async def test_a_pause_outlasts_a_put_and_its_slots_are_not_caught_up(fleet, sidecar):
    await put(sidecar, every="1h", catch_up="all", event=TICK)
    assert (await sidecar.post(f"{PATH}/pause")).ok()["paused"]
    await fleet.advance("5h")
    assert (await put(sidecar, every="1h", catch_up="all", event=TICK | {"data": 2}))["paused"]
    (await sidecar.post(f"{PATH}/resume")).ok()
    await next_hour(fleet)
    assert await slots(sidecar, 1) == [await fleet.now() // 3600 * 3600]

    (await sidecar.delete(PATH)).ok()
    await next_hour(fleet)
    (await sidecar.get(PATH)).problem(404)
    assert len(await slots(sidecar)) == 1


async def test_a_repeated_trigger_fires_once(sidecar, other):
    await put(sidecar, cron="@yearly", event=TICK)
    replies = await asyncio.gather(*(trigger(sidecar, headers={"Idempotency-Key": "k"}) for _ in range(3)))
    assert [it["id"] for it in await sidecar.events(types="clock.tick")] == list({it["id"] for it in replies})


async def test_a_refused_slot_is_shown_and_the_next_is_tried(fleet, sidecar):
    await put(sidecar, every="1h", event=TICK)
    (await sidecar.put("/v1/schemas/clock.tick/1.0.0", {"type": "string"})).ok()
    await next_hour(fleet)
    assert "string" in (await until_last(sidecar, "failed"))["error"]
    await put(sidecar, every="1h", event=TICK | {"data": "text"})
    await next_hour(fleet)
    await until_last(sidecar, "fired")


@pytest.mark.parametrize(
    ("after", "expected"),
    [
        ("2030-03-30T12:00:00Z", ["2030-03-31T01:00:00.000Z", "2030-04-01T00:30:00.000Z"]),
        ("2030-10-26T12:00:00Z", ["2030-10-27T00:30:00.000Z", "2030-10-28T01:30:00.000Z"]),
        ("9999-12-31T23:59:59Z", []),
    ],
)
async def test_the_next_times_follow_the_zones_clocks(sidecar, after, expected):
    assert (await put(sidecar, cron="30 2 * * *", timezone="europe/berlin", event=TICK))["timezone"] == "Europe/Berlin"
    assert (await show(sidecar, after=after))["next"][:2] == expected


async def test_bad_input_names_its_cause_and_moves_no_format(sidecar):
    cycle = {"tasks": {"a": {"to": "x", "needs": ["a"]}}}
    for fields, status, cause in [
        ({"cron": "61 * * * *", "event": TICK}, 400, "bad minute"),
        ({"cron": "* * * * * *", "event": TICK}, 400, "five fields"),
        ({"cron": "0 0 30 2 *", "event": TICK}, 400, "never fires"),
        ({"cron": "*/90 * * * *", "event": TICK}, 400, "over 60 in its minute"),
        ({"cron": "0 */48 * * *", "event": TICK}, 400, "use 'every'"),
        ({"cron": "@reboot", "event": TICK}, 400, "@daily"),
        ({"cron": "@daily", "timezone": "../etc/passwd", "event": TICK}, 400, "'timezone'"),
        ({"cron": "@daily", "every": "1h", "event": TICK}, 400, "not both"),
        ({"every": "500ms", "event": TICK}, 400, "at least 1s"),
        ({"every": "1d", "timezone": "Asia/Tokyo", "event": TICK}, 400, "goes with 'cron'"),
        ({"every": "1h"}, 400, "'event' or 'run'"),
        ({"every": "1h", "event": {"data": 1}}, 400, "needs a 'type'"),
        ({"every": "1h", "event": TICK | {"id": "x"}}, 400, "'id'"),
        ({"every": "1h", "run": cycle}, 400, "'run': "),
        ({"every": "1h", "run": RUN, "overlap": "replace"}, 400, "'overlap'"),
        ({"every": "1h", "event": TICK | {"data": "x" * 300_000}}, 413, "262144"),
    ]:
        assert cause in (await sidecar.put(PATH, fields)).problem(status), fields
    (await sidecar.put("/v1/schedules/" + "n" * 250, {"every": 1, "event": TICK})).problem(400)
    for verb in ("trigger", "pause", "resume"):
        (await sidecar.post(f"{PATH}/{verb}")).problem(404)
    assert (await sidecar.get("/v1/schedules")).ok() == {"schedules": [], "cursor": None}
    assert "schedules" not in (await sidecar.get("/v1/namespace")).ok()["features"]


async def test_the_rights_are_those_of_who_made_it_and_not_of_who_fires_it(fleet):
    policies = json.dumps({"owner": {"schedules": ["s"], "publish": ["clock.>"]}, "*": {"operator": ["view"]}})
    owner, viewer = [await fleet.start(name, policies=policies) for name in ("owner", "viewer")]
    (await owner.put(PATH, {"every": "1h", "event": {"type": "other"}})).problem(403)
    (await owner.put(PATH, {"every": "1h", "run": RUN})).problem(403)
    await put(owner, every="1h", event=TICK)
    (await viewer.post(f"{PATH}/trigger")).problem(403)
    await owner.stop()
    await next_hour(fleet)
    assert len(await slots(viewer, 1)) == 1


@pytest.mark.parametrize("durability", ["redis", "journal"])
async def test_it_goes_on_after_redis_is_lost(own_fleet, durability):
    sidecar = await own_fleet.start(durability=durability, tick=0.2)
    await put(sidecar, every="1s", event=TICK)
    await slots(sidecar, 1)
    await faults.flush_redis(own_fleet)
    await (faults.recover(sidecar) if durability == "redis" else faults.back_in_service(sidecar))
    fired = await slots(sidecar, len(await slots(sidecar)) + 2)
    assert len(set(fired)) == len(fired)
    assert durability == "redis" or fired[-1] - fired[0] == len(fired) - 1


async def test_the_command_line_defines_fires_and_removes_one(sidecar, cli):  # noqa: F811
    made = await cli.run("schedule", "put", "s", "--cron", "0 3 * * MON", "--run", "-", input=json.dumps(RUN))
    assert "0 3 * * MON (UTC)" in made.out
    run = (await cli.run("schedule", "trigger", "s")).out.strip()
    assert await state_of(sidecar, run) == "running"
    assert "has not ended" in await cli.fails("schedule", "trigger", "s")
    await cli.run("schedule", "pause", "s")
    assert "paused" in (await cli.run("schedule")).out
    await cli.run("schedule", "put", "s", "--every", "5m", "--event", "clock.tick", "--data", "[]")
    assert (await show(sidecar))["event"] == {"type": "clock.tick", "data": []}
    await cli.run("schedule", "delete", "s")
    assert (await cli.run("schedule", "list", "--json")).json == {"schedules": []}
