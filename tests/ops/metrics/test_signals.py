import asyncio
import math
from bisect import bisect_left

from hypothesis import given
from hypothesis import strategies as st

from sidecar.core import timing
from sidecar.core.meter import BOUNDS
from sidecar.ops.metrics.signals import percentile
from tests.harness.waiting import eventually
from tests.work.runs.graphs import submit
from tests.work.state.calls import count_scripts


async def signals(sidecar, **query):
    return (await sidecar.get("/v1/signals", **query)).ok()


async def test_any_sidecar_shows_what_the_whole_fleet_has_seen(fleet, sidecar, other):
    replica, watcher = await fleet.start("first"), await fleet.start("watcher")
    await sidecar.subscribe()
    for publisher in (sidecar, replica, sidecar):
        await publisher.publish()
        await asyncio.sleep(0.3)
    await other.work_off()

    async def whole():
        found = await signals(watcher, window="5m")
        return found if found["processing_time"] and sum(it["count"] for it in found["inter_arrival"]) == 3 else None

    found = await eventually(whole)
    (edge,), (delay,), (work,) = found["inter_arrival"], found["dispatch_delay"], found["processing_time"]
    assert (edge["producer"], edge["subscription"], found["window"]) == ("first", "work", 300)
    assert edge["mean"] >= 0.299
    assert (delay["count"], work["count"]) == (3, 3)
    assert delay["mean"] >= 0.599
    assert found["consumers"] == [{"subscription": "work", "agent": "second", "count": 3}]
    assert "Events of work wait" in found["meaning"]["dispatch_delay"]
    samples = (await watcher.get("/v1/signals/backlog/work")).ok()["samples"]
    assert len(samples) > 1
    assert samples[-1]["backlog"] == 0


async def test_a_task_comes_from_the_agent_that_met_its_need(fleet, sidecar):
    writer = await fleet.start("writer")
    for name in ("drafts", "reviews"):
        await sidecar.subscribe(name, types=[])
    await submit(sidecar, {"draft": {"to": "drafts"}, "review": {"to": "reviews", "needs": ["draft"]}})
    await writer.ack(await writer.take("drafts"))
    await signals(writer)
    edges = [(it["producer"], it["subscription"]) for it in (await signals(sidecar))["inter_arrival"]]
    assert edges == [("first", "drafts"), ("writer", "reviews")]


async def test_the_watchdogs_fires_are_told_by_cause(fleet):
    sidecar = await fleet.start(watchdog_stale=0.1)
    assert (await signals(sidecar))["watchdog"]["fires"] == 0
    await submit(sidecar, {"draft": {"to": "nobody"}})
    await sidecar.get("/v1/events", types="sidecar.run.stalled", wait=10)
    found = await signals(sidecar)
    assert (found["watchdog"]["fires"], found["watchdog"]["causes"]["stalled_run"]) == (1, 1)
    assert "stalled runs" in found["meaning"]["watchdog"]


async def test_the_tally_is_one_request_for_many_handoffs_and_none_when_idle(fleet, monkeypatch):
    monkeypatch.setattr(timing, "TALLY_FLUSH_SECONDS", 0.3)
    sidecar = await fleet.start()
    await sidecar.subscribe()
    calls = count_scripts(sidecar)
    await sidecar.publish_many(50)
    await eventually(lambda: calls["record_signals"])
    await asyncio.sleep(2 * timing.TALLY_FLUSH_SECONDS)
    assert calls["record_signals"] == 1


async def test_nonsense_is_refused(sidecar):
    for window in ("0", "2h", "soon"):
        assert "window" in (await sidecar.get("/v1/signals", window=window)).problem(400)
    (await sidecar.get("/v1/signals/backlog/nothing")).problem(404)


@given(st.lists(st.floats(0, 3600), min_size=1), st.sampled_from([0.5, 0.95]))
def test_a_percentile_is_in_the_bucket_of_the_true_one(values, rank):
    buckets = [0] * (len(BOUNDS) + 1)
    for value in values:
        buckets[bisect_left(BOUNDS, value)] += 1
    index = bisect_left(BOUNDS, sorted(values)[math.ceil(rank * len(values)) - 1])
    assert (0, *BOUNDS)[index] <= percentile(buckets, rank) <= BOUNDS[index] + 1e-9


async def test_agents_are_listed_while_their_sidecars_live(fleet, sidecar, other):
    replica, doomed = await fleet.start("first"), await fleet.spawn("third", tick=0.2)

    async def counts(**query):
        agents = (await sidecar.get("/v1/agents", **query)).ok()["agents"]
        return {agent["name"]: len(agent["instances"]) for agent in agents}

    assert await counts() == {"first": 2, "second": 1, "third": 1}
    cursor = (await sidecar.get("/v1/agents", limit=2)).ok()["cursor"]
    assert await counts(cursor=cursor) == {"third": 1}
    await replica.stop()
    assert await counts() == {"first": 1, "second": 1, "third": 1}
    doomed.kill()

    async def is_gone():
        return await counts() == {"first": 1, "second": 1}

    await eventually(is_gone)
