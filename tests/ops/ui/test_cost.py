"""Cost and caps in the browser."""

import re

import pytest
from playwright.async_api import expect

from tests.harness.client import segment
from tests.ops.ui.test_views import MARKUP
from tests.work.runs.graphs import submit, task

pytestmark = pytest.mark.tools


async def spend(sidecar, usd):
    delivery = await sidecar.take()
    (await sidecar.settle("usage", delivery, {"usd": usd, "label": MARKUP})).ok()
    await sidecar.ack(delivery)


async def test_spending_is_drawn_and_the_caps_of_a_run_and_its_tenant_are_raised(fleet, sidecar, dashboard):
    page, tenant = dashboard.page, f"/v1/tenants/{segment(MARKUP)}"
    await sidecar.subscribe(fair={"max_in_flight": 5}, ageing="1m")
    (await sidecar.put(tenant, {"weight": 3, "max_cost": {"usd": 2, "per": "month"}})).ok()
    for number in range(11):
        await sidecar.publish(tenant=f"small-{number}")
        await spend(sidecar, 0.125)
    await fleet.advance("1d")
    await submit(sidecar, {"a": task(), "b": task("a")}, tenant=MARKUP, max_cost=1)
    await spend(sidecar, 2.5)

    await dashboard.open(sidecar, "cost")
    await dashboard.shows("Capped: 1 run and 1 tenant", "30 days$3.88Today$2.50", "6 more", "1 to 10 of 12")
    await expect(page.locator(".column").last).to_have_attribute("title", re.compile(re.escape(f"{MARKUP}: $2.50")))
    await expect(page.locator(".column").nth(-2)).to_have_attribute("title", re.compile(r"6 more: \$0.75$"))
    await dashboard.link("Model").click()
    await expect(page.locator("tbody tr").first).to_contain_text("100%$3.88")
    await expect(dashboard.main.locator("img, b")).to_have_count(0)

    await dashboard.go("run", id="r", task="a")
    await dashboard.shows("This run is capped.It has spent $2.50 of $1.00", "Its tenant is capped.")
    await expect(page.locator(".task")).to_contain_text("Cost$2.50")
    await dashboard.press("Raise the cap")
    for typed, outcome in (("12,50", "Give an amount of dollars"), ("0.5", "Give a higher one"), ("$1,200", None)):
        await page.get_by_label("New cap").fill(typed)
        await page.keyboard.press("Enter")
        if outcome:
            await expect(page.get_by_role("dialog")).to_contain_text(outcome)
    await dashboard.shows("$2.50 of $1,200.00")
    await dashboard.confirm("Raise the cap", "10")
    await sidecar.ack(await sidecar.take())
    assert (await sidecar.get(tenant)).ok()["own"] == {"weight": 3, "max_cost": {"usd": 10, "per": "month"}}
    await dashboard.shows("Statedone")
    await expect(page.get_by_role("alert")).to_have_count(0)

    await dashboard.go("subscription", name="work")
    await dashboard.shows("tenants take turns, each with at most 5 in flight", "one priority up for every 1 min")
