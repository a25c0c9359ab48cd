"""What the API, the forecasts and the metrics say of the journal, and the ways to it and back."""

import asyncio
import json

import nats.js.errors
import pytest

from sidecar.core.journal.snapshots import Snapshots
from tests.api.openapi.contract import BY_ID, check_reply
from tests.harness import faults
from tests.harness.waiting import eventually
from tests.ops.metrics.scraping import scrape
from tests.ops.namespace.steps import (
    MIB,
    change,
    fill_the_least_journal,
    namespace,
    outgrow_the_least_journal,
    until_journalled,
    until_namespace,
)
from tests.release.releases import FORMAT_1
from tests.work.state.calls import put, value


async def stores(sidecar):
    return {it["name"]: it for it in (await sidecar.get("/v1/stores")).ok()["stores"]}


async def test_an_operator_goes_to_the_journal_and_back_and_each_step_is_audited(own_fleet):
    operator, other = await own_fleet.start("operator", durability="redis"), await own_fleet.start("other")
    await put(other, "early", 1)
    before = await namespace(other)
    assert (before["durability"], before["durability_pending"], before["journal"]) == ("redis", None, None)

    for wanted in (" Journal ", "journal"):
        reply = await change(operator, wanted)
        check_reply(BY_ID["putDurability"], 200, reply.headers, reply.body)
        assert reply.ok()["journal"]["limit_bytes"] == 2048 * MIB
    assert (await until_journalled(other))["durability_pending"] is None
    await faults.flush_redis(own_fleet)
    await faults.back_in_service(operator, other)
    assert await value(other, "early") == 1

    for _ in range(2):
        view = (await change(operator, "redis")).ok()
        assert (view["durability"], view["format"], view["journal"]) == ("redis", 2, None)
    with pytest.raises(nats.js.errors.NotFoundError):
        await faults.stream_state(own_fleet, "journal")
    await put(other, "late", 2)
    assert "journal" not in await stores(other)

    (await change(other, "journal")).ok()
    await until_journalled(operator)
    records = await faults.until_audited(own_fleet, "namespace.durability", 3)
    steps = [(it["agent"], it["durability"]) for it in records]
    assert steps == [("operator", "journal"), ("operator", "redis"), ("other", "journal")]


async def test_going_back_holds_until_a_sidecar_with_the_setting_starts(fleet):
    sidecar = await fleet.start(durability="journal", tick=0.1)
    other = await fleet.start("other")
    (await change(other, "redis")).ok()
    ticks = []
    sidecar.daemon.kernel.ticker.on_tick(lambda tick: asyncio.sleep(0, ticks.append(tick)))
    await eventually(lambda: len(ticks) >= 3)
    assert (await namespace(other))["journal"] is None

    await fleet.start(durability="journal", tick=0.1)
    await until_journalled(other)


async def test_only_its_own_duty_and_a_known_value_change_it(fleet):
    duties = {"keeper": {"operator": ["durability"]}, "*": {"operator": ["view", "recovery"]}}
    viewer, keeper = [await fleet.start(agent, policies=json.dumps(duties)) for agent in ("viewer", "keeper")]
    before = await namespace(viewer)

    (await change(viewer, "journal")).problem(403)
    for body in ({}, {"durability": "nats"}, {"durability": None}, {"durability": "journal", "force": True}):
        assert "durability" in (await keeper.put("/v1/namespace/durability", body)).problem(400) or "force" in body
    assert (await namespace(viewer))["features"] == before["features"]
    assert (await change(keeper, "journal")).ok()["journal"]


async def test_every_sidecar_names_the_older_one_that_the_journal_waits_for(own_fleet):
    elder = await own_fleet.spawn("elder", tree=FORMAT_1.tree)
    await elder.publish()
    bystander = await own_fleet.start("bystander", durability="redis")
    assert "elder on" in (await change(bystander, "journal")).problem(409, "upgrade_pending")
    assert (await namespace(bystander))["durability_pending"] is None

    asking = await own_fleet.start(durability="journal", tick=0.2)
    view = await until_namespace(bystander, lambda it: it["durability_pending"])
    assert (view["durability"], view["format"], "elder on" in view["durability_pending"]) == ("redis", 1, True)
    metrics = await scrape(asking)
    assert [metrics.value(f"journal_{name}") for name in ("in_force", "pending", "bytes")] == [0, 1, None]

    elder.terminate()
    assert (await until_journalled(bystander))["durability_pending"] is None


async def test_the_journal_is_pending_until_its_first_snapshot_is_stored(own_fleet, monkeypatch):
    tend, may_go_on = Snapshots.tend, asyncio.Event()

    async def held(*arguments):
        await may_go_on.wait()
        await tend(*arguments)

    monkeypatch.setattr(Snapshots, "tend", held)
    sidecar = await own_fleet.start(durability="redis")
    view = (await change(sidecar, "journal")).ok()
    assert (view["durability"], view["journal"]["snapshot_at"]) == ("redis", None)
    assert "first snapshot" in view["durability_pending"]
    may_go_on.set()
    assert (await until_journalled(sidecar))["journal"]["snapshot_bytes"] > 0


async def test_a_migration_that_did_not_fit_says_so_until_it_is_called_off(own_fleet):
    sidecar = await own_fleet.start(durability="redis", journal_max_bytes="16MiB")
    await outgrow_the_least_journal(sidecar)
    (await change(sidecar, "journal")).ok()

    view = await until_namespace(sidecar, lambda it: not it["journal"])
    assert (view["durability"], "16.0 MiB is too small" in view["durability_pending"]) == ("redis", True)
    records = await faults.until_audited(own_fleet, "namespace.durability", 2)
    assert (records[1]["durability"], records[1]["reason"]) == ("redis", view["durability_pending"])
    assert (await change(sidecar, "redis")).ok()["durability_pending"] is None


async def test_metrics_show_the_journal_its_waits_and_its_rebuilds(own_fleet):
    sidecar = await own_fleet.start(durability="journal", journal_max_bytes="100MiB")
    await put(sidecar, "key", "x" * 200_000)
    await own_fleet.advance("1h")
    metrics = await scrape(sidecar)
    gauges = ("in_force", "pending", "full", "limit_bytes", "snapshot_limit_bytes")
    assert [metrics.value(f"journal_{name}") for name in gauges] == [1, 0, 0, 100 * MIB, 30 * MIB]
    stored = (await faults.stream_state(own_fleet, "journal")).bytes
    assert metrics.value("journal_bytes") == pytest.approx(stored, rel=0.1)
    assert 0 < metrics.value("journal_snapshot_bytes") < 200_000
    assert metrics.value("journal_tail_bytes") < 200_000
    assert 3600 <= metrics.value("journal_snapshot_age_seconds") < 3700
    assert (metrics.value("journal_wait_seconds_count") > 0, metrics.value("rebuilds_total")) == (True, 0)

    await faults.flush_redis(own_fleet)
    await faults.back_in_service(sidecar)

    async def is_counted():
        return (await scrape(sidecar)).value("rebuilds_total") == 1

    await eventually(is_counted)


async def test_a_full_journal_shows_everywhere_and_can_be_left(own_fleet):
    sidecar = await own_fleet.start(durability="journal", journal_max_bytes="16MiB")
    assert (await stores(sidecar))["journal"]["full_in"] is None

    view = await fill_the_least_journal(sidecar)

    assert "SIDECAR_JOURNAL_MAX_BYTES" in view["journal"]["full"]
    await until_namespace(sidecar, lambda it: it["journal"]["snapshot_bytes"] > it["journal"]["snapshot_limit_bytes"])
    store = (await stores(sidecar))["journal"]
    assert (store["full_in"], "SIDECAR_JOURNAL_MAX_BYTES" in store["advice"]) == (0, True)
    assert store["bytes"] > store["limit_bytes"] == view["journal"]["snapshot_limit_bytes"]
    metrics = await scrape(sidecar)
    assert (metrics.value("journal_full"), metrics.value("store_full_in_seconds", store="journal")) == (1, 0)
    (await change(sidecar, "redis")).ok()
    await put(sidecar, "more", 1)


async def test_a_journal_at_its_limit_still_says_so_and_can_be_left(own_fleet):
    sidecar = await own_fleet.start(durability="journal")
    await put(sidecar, "key", "x" * 400_000)
    await sidecar.stop()
    stored = (await faults.stream_state(own_fleet, "journal")).bytes
    await faults.reconfigure_stream(own_fleet, "journal", max_bytes=int(stored / 0.955))
    sidecar = await own_fleet.start(ready=False)

    view = await until_namespace(sidecar, lambda it: it["journal"]["full"])

    assert "has reached its limit" in view["journal"]["full"]
    assert (await scrape(sidecar)).value("journal_full") == 1
    assert (await change(sidecar, "redis")).ok()["durability"] == "redis"
    await faults.back_in_service(sidecar)
    assert await value(sidecar, "key") == "x" * 400_000
