import asyncio
from datetime import datetime

from sidecar.cli.local.servers import free_port
from sidecar.core import meter, timing
from tests.harness import faults
from tests.harness.client import Client
from tests.ops.metrics.scraping import scrape
from tests.work.jobs import calls
from tests.work.jobs.provider import standing_in

NAME = 'a "b" \\ {é}'


async def test_a_handoff_is_counted_and_timed_where_each_step_happens(sidecar, other):
    await sidecar.subscribe(NAME, max_attempts=2, backoff={"initial": 0})
    await sidecar.publish_many(4)
    await sidecar.publish(id="e0")
    first, second, _ = await other.next(NAME, max=3)
    await asyncio.sleep(0.05)
    for _ in range(2):
        await other.ack(first)
    await other.nack(second, outcome="dead")

    producer, consumer = await scrape(sidecar), await scrape(other)
    edge = {"producer": "first", "subscription": NAME}
    assert producer.value("events_published_total") == producer.value("arrivals_total", **edge) == 4
    assert producer.value("inter_arrival_seconds_count", **edge) == 3
    assert producer.value("duplicates_suppressed_total", kind="event") == 1
    assert consumer.value("duplicates_suppressed_total", kind="ack") == 1
    assert consumer.value("dispatch_delay_seconds_count", subscription=NAME) == 3
    assert consumer.value("processing_seconds_bucket", le="0.025") == 0
    assert consumer.value("processing_seconds_bucket", le="+Inf") == 1
    assert {it.labels["outcome"]: it.value for it in consumer.all("deliveries_ended_total")} == {"acked": 1, "dead": 1}
    for shown in (producer, consumer):
        assert [shown.value(name, subscription=NAME) for name in ("backlog", "in_flight", "dead_letters")] == [1, 1, 1]
        assert shown.value("backlog_age_seconds") >= 0.049


async def test_the_audit_trails_size_is_shown_against_its_limit(fleet):
    sidecar = await fleet.start(audit_max_bytes="2MiB")
    await sidecar.publish()
    await faults.until_audited(fleet, "event.published")
    shown = await scrape(sidecar)
    assert 0 < shown.value("audit_bytes") < shown.value("audit_limit_bytes") == 2 * 2**20


async def test_a_delay_that_was_asked_for_is_no_dispatch_delay(sidecar):
    await sidecar.subscribe()
    await sidecar.publish(notbefore=1)
    event = (await sidecar.take())["event"]
    (delay,) = (await sidecar.get("/v1/signals")).ok()["dispatch_delay"]
    (delivery,) = (await sidecar.get("/v1/deliveries")).ok()["deliveries"]
    waited = seconds(delivery["since"]) - seconds(event["notbefore"])
    assert round(delay["mean"], 3) == round(waited, 3)


def seconds(text):
    return datetime.fromisoformat(text).timestamp()


async def test_leases_budgets_and_once_are_measured(sidecar):
    for wait in (0, 0.1):
        await sidecar.post("/v1/leases/l", {"wait": wait})
        await sidecar.post("/v1/once/o")
    (await sidecar.put("/v1/budgets/b", {"limits": {"tokens": {"rate": 100, "per": "1000d"}}})).ok()
    ticket = (await sidecar.post("/v1/budgets/b/take", {"cost": {"tokens": 60}})).ok()["ticket"]
    (await sidecar.post("/v1/budgets/b/settle", {"ticket": ticket, "cost": {"tokens": 45}})).ok()
    (await sidecar.post("/v1/budgets/b/take", {"cost": {"tokens": 60}})).problem(429)

    shown = await scrape(sidecar)
    assert shown.value("lease_wait_seconds_count", outcome="granted") == 1
    assert shown.value("lease_wait_seconds_sum", outcome="refused") >= 0.1
    assert shown.value("duplicates_suppressed_total", kind="once") == 1
    figures = ("budget_used_total", "budget_refunded_total", "budget_remaining", "budget_burst")
    assert [shown.value(name, budget="b", dimension="tokens") for name in figures] == [60, 15, 55, 100]
    assert [shown.value("budget_wait_seconds_count", outcome=it) for it in ("granted", "refused")] == [1, 1]


async def test_jobs_count_as_pushed_or_polled_and_only_a_lost_webhook_as_a_fire(fleet):
    async with standing_in() as provider:
        sidecar = await calls.start(fleet, provider)
        provider.answer("/v1/batches/lost", {"status": "completed"})
        provider.answer("/v1/batch/jobs/m", {"status": "SUCCESS"})
        await calls.register(sidecar, "lost", sla=0)
        await calls.register(sidecar, "m", "mistral", sla=0)
        await calls.register(sidecar)
        for secret in (calls.SECRET, calls.SECRET, "whsec_b3RoZXI="):
            await calls.hook(sidecar, calls.ended("j"), id="same", secret=secret)
        await calls.announced(sidecar, 3)

        shown = await scrape(sidecar)
        assert [shown.value("completions_total", via=via) for via in ("push", "poll")] == [1, 2]
        assert shown.value("watchdog_fires_total") == shown.value("watchdog_fires_total", cause="lost_webhook") == 1
        assert shown.value("polls_total", result="answered") == 2
        assert [shown.value("webhooks_total", result=it) for it in ("stored", "unauthorized")] == [2, 1]
        assert shown.value("duplicates_suppressed_total", kind="webhook") == 1


async def test_the_ops_listener_is_scraped_without_a_token_and_through_an_outage(own_fleet):
    port = free_port()
    sidecar = await own_fleet.start(ops_listen=port, api_token="secret")
    await sidecar.subscribe()
    ops = Client(f"http://127.0.0.1:{port}")
    async with ops.session:
        assert [(await scrape(ops)).value(name) for name in ("ready", "gate_closures_total", "backlog")] == [1, 0, 0]
        with faults.frozen(own_fleet.redis):
            await faults.in_time(scrape(ops))
            shown = await scrape(ops)
    assert [shown.value(name) for name in ("ready", "gate_closures_total", "backlog")] == [0, 1, None]


async def test_labels_are_bounded_and_nothing_goes_uncounted(sidecar):
    await asyncio.gather(*(sidecar.subscribe(f"s{number}") for number in range(meter.MOST_SERIES + 20)))
    await sidecar.publish()
    shown = await scrape(sidecar)
    assert len(shown.all("arrivals_total")) == meter.MOST_SERIES + 1
    assert shown.value("arrivals_total", subscription=meter.OVERFLOW) == 20
    assert len(shown.all("backlog")) == meter.MOST_SERIES


def test_idle_series_make_room_for_new_ones(monkeypatch):
    counts = meter.Meter()
    for number in range(meter.MOST_SERIES):
        counts.count("m", str(number))
    monkeypatch.setattr(timing, "SERIES_IDLE_SECONDS", -1)
    for label in ("new", "0", "new"):
        counts.count("m", label)
    assert {labels: it.total for labels, it in counts.by_metric["m"].items()} == {
        ("0",): 2,
        ("new",): 1,
        (meter.OVERFLOW,): 1,
    }


async def test_own_leaves_out_the_namespaces_gauges_and_off_all_that_scripts_measure(fleet):
    found = {}
    for level in ("OWN", "off"):
        sidecar = await fleet.start(level, metrics=level)
        await sidecar.subscribe()
        await sidecar.publish()
        shown = await scrape(sidecar)
        found[level] = [shown.value(name) for name in ("ready", "arrivals_total", "backlog")]
    assert found == {"OWN": [1, 1, None], "off": [1, None, None]}
