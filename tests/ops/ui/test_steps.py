"""Steps, recorded calls, suspended work, forks, labels and schedules in the browser."""

import asyncio
import re

import pytest
from playwright.async_api import expect

from tests.harness.client import segment
from tests.ops.ui.test_views import MARKUP
from tests.providers.proxy.rig import providers
from tests.providers.proxy.standin import StandIn
from tests.work.runs.graphs import complete, show, states, submit, task
from tests.work.steps.calls import again, step, suspend

pytestmark = pytest.mark.tools


@pytest.fixture
async def proxying(fleet):
    async with StandIn() as upstream:
        sidecar = await fleet.start(providers=providers(upstream, budget=None))
        await sidecar.subscribe()
        yield sidecar


async def call_model(sidecar, delivery, prompt, model="gpt"):
    path = f"/v1/deliveries/{delivery['id']}/proxy/openai/v1/chat/completions"
    (await sidecar.post(path, {"model": model, "messages": [prompt]})).ok()


async def test_a_task_shows_what_it_replayed_what_it_waits_for_and_its_child(proxying, dashboard):
    sidecar, page = proxying, dashboard.page
    rows, panel = page.locator(".step > summary"), page.locator(".task")
    await submit(sidecar, {"a": task()})
    delivery = await sidecar.take()
    await call_model(sidecar, delivery, "first", MARKUP)
    await step(sidecar, delivery, MARKUP, result=12345678901234567890123)
    delivery = await again(sidecar, delivery, forget="none")
    await call_model(sidecar, delivery, "first", MARKUP)
    await call_model(sidecar, delivery, "second")
    await suspend(sidecar, delivery, "sign", approval="Pay?")
    await sidecar.publish(subject="order-17")
    await suspend(sidecar, await sidecar.take(), "pay", event={"type": "order.paid", "subject": MARKUP}, timeout="3d")

    await dashboard.open(sidecar, "suspended")
    await dashboard.shows("job.ready · order-17", f"an event order.paid about {MARKUP}", "times out in 2 d 23 h")
    await dashboard.link("a").click()
    remarks = [
        "call 1 to openai · recordedreplayed$",
        "recorded 12345678901234567890123$",
        "call 2 to openai · recordedfirst new call of attempt 2$",
        "waits for an approval in .* no timeout$",
    ]
    await expect(rows).to_have_text([re.compile(it) for it in remarks])
    await expect(panel).to_contain_text(re.compile("Suspended at sign.*Attempt 2: call 2after 1 replay"))
    await expect(rows.nth(1)).to_contain_text(MARKUP)
    await expect(dashboard.main.locator("img, b")).to_have_count(0)

    await page.get_by_role("region", name="Child runs").locator("strong a").click()
    await dashboard.shows("Originstep sign of a in r")
    await page.locator(".node").click()
    await dashboard.press("Approve")
    await page.get_by_label("Your name").fill("Ada")
    await page.keyboard.press("Enter")
    await expect(panel).to_contain_text("Resolved byAda")
    await sidecar.ack(await sidecar.take())
    await dashboard.link("a").click()
    await expect(rows.last).to_contain_text("waited for an approval")
    await expect(page.locator("a.lane .span.paused")).to_have_count(1)


async def test_a_thousand_steps_and_their_calls_are_one_list_to_page_and_search(proxying, dashboard):
    sidecar, page = proxying, dashboard.page
    rows = page.locator(".step")
    await submit(sidecar, {"a": task()})
    delivery = await sidecar.take()
    # Only the first two fit into a page, and the last is too large even alone.
    large = {600: "a" * 500_000, 601: "b" * 500_000, 602: "c" * 500_000, 603: "d" * 2**20}
    for first in range(0, 1000, 100):
        if first in large:
            for number, result in large.items():
                await step(sidecar, delivery, f"page-{number}", result=result)
        small = [it for it in range(first, first + 100) if it not in large]
        await asyncio.gather(*(step(sidecar, delivery, f"page-{it}", result=it) for it in small))
    await call_model(sidecar, delivery, "sum up")

    await page.set_viewport_size({"width": 360, "height": 700})
    await dashboard.open(sidecar, "run", id="r", task="a")
    await dashboard.shows("1 to 25 of 1,001", "steps 1,000", "calls 1")
    assert await page.evaluate("document.documentElement.scrollWidth") <= 360
    await dashboard.link("Last").click()
    await expect(rows).to_have_text([re.compile("call 1 to openai")])
    await suspend(sidecar, delivery, "rest", sleep="1h")
    await dashboard.link("waiting 1").click()
    await expect(rows).to_have_text([re.compile(r"rest.*wakes in 5\d min")])

    for name, outcome in (("PAGE-602", "c" * 100), ("page-603", "Its result is over 1 MiB")):
        await dashboard.go("run", id="r", task="a", step=name)
        await rows.filter(has_text=name).locator("summary").click()
        await dashboard.link("Load its result").click()
        await expect(rows).to_contain_text(outcome)


async def test_runs_are_found_by_label_and_forked_and_a_schedule_is_steered(sidecar, dashboard):
    page = dashboard.page
    dialog, rows = page.get_by_role("dialog"), page.locator("tbody tr")
    await sidecar.subscribe(types=[])
    await submit(sidecar, {"a": task(), "b": task("a")}, labels={"customer": MARKUP, "tier": "a&b"}, input="Tides")
    await complete(sidecar, "a")
    await complete(sidecar, "b")
    await submit(sidecar, {"a": {"manual": True}}, "other", labels={"customer": MARKUP})
    await submit(sidecar, {"a": {"manual": True}}, "plain")

    await dashboard.open(sidecar, "runs")
    await page.get_by_label("Label", exact=True).fill(f" customer:{MARKUP} ")
    await page.keyboard.press("Enter")
    await expect(rows).to_have_count(2)
    await dashboard.link("tier:a&b").click()
    await expect(rows).to_have_count(1)
    await expect(dashboard.main.locator("img, b")).to_have_count(0)

    await dashboard.link("r").click()
    await dashboard.press("Fork")
    await dialog.get_by_role("checkbox", name="b done").check()
    await expect(dialog).to_contain_text("Worked afreshbKeeps1 result")
    await dialog.get_by_label("Id of the new run").fill("second")
    await page.keyboard.press("Enter")
    await dashboard.shows("Originfork of r")
    assert await states(sidecar, "second") == {"a": "done", "b": "ready"}
    assert (await show(sidecar, "second"))["input"] == "Tides"

    path = f"/v1/schedules/{segment(MARKUP)}"
    schedule = (await sidecar.put(path, {"cron": "@yearly", "run": {"tasks": {"a": task()}}})).ok()
    await dashboard.link("Schedules").click()
    await dashboard.shows(MARKUP, "@yearly UTC", "none yet")
    assert await page.locator(".slots time").evaluate_all("all => all.map(it => it.dateTime)") == schedule["next"]
    await dashboard.confirm("Trigger")
    await expect(rows).to_contain_text(re.compile("fired.*Last run"))
    await dashboard.confirm("Pause")
    await expect(rows).to_contain_text("paused")
    assert (await sidecar.get(path)).ok()["paused"]
    await expect(dashboard.main.locator("img, b")).to_have_count(0)
