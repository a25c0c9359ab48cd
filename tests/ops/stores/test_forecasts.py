"""When each store will be full."""

import math
import secrets

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sidecar.ops.stores.forecast import DAY, HOUR, Sample, Usage
from tests.harness.doctor import findings
from tests.harness.faults import configure_redis, reconfigure_stream, stream_state, until_flushed
from tests.harness.waiting import eventually
from tests.messaging.artifacts.steps import upload
from tests.ops.metrics.scraping import scrape

MIB = 2**20


def stream_at(time, rate, kept, since=0):
    """A stream of one-byte messages, written steadily from `since`."""
    written, held = (time - since) * rate, min(time - since, kept) * rate
    return Sample(time, held, written - held + 1, written)


@given(st.integers(1, 1000), st.integers(1, 30), st.integers(1, 60 * 24), st.integers(10**6, 10**9), st.booleans())
def test_a_steady_stream_fills_just_if_its_retention_holds_more_than_fits(rate, days, hours, capacity, is_sampled):
    kept, now, capacity = days * DAY, hours * HOUR, capacity + 0.5  # no tie for rounding to decide
    history = [stream_at(time, rate, kept) for time in range(max(now - DAY, 900), now, 900) if is_sampled]
    sample = stream_at(now, rate, kept)
    forecast = Usage(sample, capacity, history, max(now - kept, 0), kept).forecast()
    expected = max(capacity - sample.bytes, 0) / rate if rate * kept > capacity else math.inf
    assert forecast == pytest.approx((rate, expected))


def test_a_load_that_began_an_hour_ago_is_not_averaged_away():
    now = 100 * DAY
    history = [Sample(now - hours * HOUR, 1000, 1, 10) for hours in (24, 12, 1)]
    usage = Usage(Sample(now, 1000 + 10**6, 1, 20), 1000 + 9 * 10**6, history, 0, 400 * DAY)
    assert usage.forecast().seconds_left == pytest.approx(8 * HOUR)
    # But a busy hour says nothing of next week.
    assert usage._replace(capacity=1000 + 101 * 10**6).forecast().seconds_left == pytest.approx(100 * DAY)


def test_a_level_stream_whose_load_has_doubled_fills_as_old_data_makes_way_for_twice_as_much():
    now, kept = 20 * DAY, 10 * DAY
    before = stream_at(now - DAY, 1, kept)
    sample = Sample(now, kept + DAY, before.first_seq + DAY, before.last_seq + 2 * DAY)
    rate, left = Usage(sample, 15 * DAY, [before], now - kept, kept).forecast()
    assert (rate, left / DAY) == pytest.approx((2, 4), rel=0.15)


def test_without_a_retention_a_trend_counts_and_a_step_does_not():
    def left(*sizes):
        *history, now = [Sample(number * 900, size) for number, size in enumerate(sizes)]
        return Usage(now, 1000, history).forecast().seconds_left

    assert left(100, 200, 300, 400, 500) == pytest.approx(5 * 900)
    assert left(100, 500, 500, 500, 500) == left(100, 900) == left(900, 500, 100) == math.inf


async def stores(sidecar):
    return {it["name"]: it for it in (await sidecar.get("/v1/stores")).ok()["stores"]}


async def test_the_api_the_metric_and_a_fresh_doctor_name_the_same_day(fleet):
    sidecar = await fleet.start(log_max_bytes="100MiB")
    await sidecar.publish_many(50, data="x" * 20_000)
    assert (await stores(sidecar))["log"]["bytes_per_day"] is None
    await fleet.advance("10h")

    log, used = (await stores(sidecar))["log"], (await stream_state(fleet)).bytes
    assert log["bytes_per_day"] == pytest.approx(used * 2.4, rel=0.01)
    assert (log["full_in"], log["full_at"], log["advice"]) == (None, None, None)  # level after 7 days
    assert (await scrape(sidecar)).value("store_full_in_seconds", store="log") == math.inf

    await (await fleet.start(log_retention="90d")).stop()
    log = (await stores(sidecar))["log"]
    assert log["full_in"] == pytest.approx((90 * MIB - used) / used * 10 * HOUR, rel=0.01)
    assert "SIDECAR_LOG_WHEN_FULL=drop_oldest" in log["advice"]
    metric = (await scrape(sidecar)).value("store_full_in_seconds", store="log")
    assert metric == pytest.approx(log["full_in"], rel=0.01)
    (said,) = [it for it in await findings(fleet) if it.says.startswith("The log:")]
    assert (said.level, said.mend) == ("note", log["advice"])
    assert log["full_at"][:7] in said.says

    await (await fleet.start(log_when_full="DROP_OLDEST")).stop()
    log = (await stores(sidecar))["log"]
    assert (log["when_full"], log["full_in"]) == ("drop_oldest", None)


async def test_it_says_so_when_the_dedup_window_alone_fills_the_log(fleet):
    sidecar = await fleet.start(log_max_bytes="10MiB", log_when_full="drop_oldest")
    await sidecar.publish_many(50, data="x" * 20_000)
    await fleet.advance("1h")
    (said,) = [it for it in await findings(fleet) if it.says.startswith("The log:")]
    assert said.level == "warning"
    assert all(it in said.mend for it in ("window of 1d alone", "SIDECAR_DEDUP_WINDOW", "MAX_BYTES above 2"))


async def test_a_log_that_a_backlog_holds_beyond_its_retention_does_not_level_off(fleet):
    sidecar = await fleet.start(log_max_bytes="10MiB")
    await sidecar.subscribe("slowcoach")
    await sidecar.publish_many(50, data="x" * 20_000)
    await fleet.advance("8d")
    assert '"slowcoach"' in (await stores(sidecar))["log"]["advice"]
    await sidecar.work_off("slowcoach")
    assert (await stores(sidecar))["log"]["full_in"] is None


async def test_the_trail_artifacts_copies_and_redis_are_forecast_too(own_fleet):
    fleet = own_fleet
    await configure_redis(fleet, "maxmemory", 100 * MIB)
    sidecar = await fleet.start(tick=0.1, audit_max_bytes=MIB, artifact_max_bytes="4MiB")
    await reconfigure_stream(fleet, "copies", max_bytes=MIB)
    await sidecar.subscribe()
    async with fleet.redis_client() as redis:
        await eventually(lambda: redis.llen(fleet.key("store_samples")))
    await upload(sidecar, secrets.token_bytes(MIB))
    await sidecar.publish(data="x" * 100_000)
    await sidecar.nack(await sidecar.take(), outcome="dead")
    (await sidecar.put("/v1/state/s/k", {"value": "x" * 200_000})).ok()
    await until_flushed(fleet)
    await sidecar.stop()
    await fleet.advance("1h")

    found = await stores(await fleet.start())
    assert found["artifacts"]["full_in"] == pytest.approx(2.8 * HOUR, rel=0.05)
    assert found["copies"]["full_in"] == pytest.approx(8.4 * HOUR, rel=0.05)
    assert ("SIDECAR_AUDIT_RETENTION" in found["audit"]["advice"], "maxmemory" in found["redis"]["advice"]) == (
        True,
        True,
    )
