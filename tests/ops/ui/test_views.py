"""Every view but those of runs, empty and then filled by push."""

import pytest
from playwright.async_api import expect

from tests.cli.running import EXACT
from tests.harness.client import segment

pytestmark = pytest.mark.tools

MARKUP = '<img src="x" onerror="alert(1)"><b>bold</b>'
EMPTY = {
    "Fleet": "No work has been handed over in this window",
    "Runs": "No runs yet",
    "Approvals": "Nothing waits for approval",
    "Suspended": "No work is suspended",
    "Schedules": "No schedules yet",
    "Subscriptions": "No subscriptions yet",
    "Dead letters": "No dead letters",
    "Regions": "No other regions",
    "Leases": "No lease is held",
    "Budgets": "No budgets yet",
    "Cost": "Nothing was spent in 30 days",
    "Jobs": "No jobs yet",
    "State": "No shared state yet",
    "Audit trail": "Nothing has happened yet",
}


@pytest.mark.durability("redis")  # switching the journal on is itself in the audit trail
async def test_empty_views_say_what_to_try_on_a_phone_and_in_either_theme(sidecar, dashboard):
    page = dashboard.page
    await page.set_viewport_size({"width": 360, "height": 700})
    await dashboard.open(sidecar)
    for name, text in EMPTY.items():
        await dashboard.link(name).click()
        await dashboard.shows(text, f"{sidecar.url}/v1/")
        assert await page.evaluate("document.documentElement.scrollWidth") <= 360, name

    light, dark, body = "rgb(246, 247, 249)", "rgb(14, 16, 21)", page.locator("body")
    await expect(body).to_have_css("background-color", light)
    await page.emulate_media(color_scheme="dark")
    await expect(body).to_have_css("background-color", dark)
    await dashboard.press("Use the light theme")
    await page.reload()
    await expect(body).to_have_css("background-color", light)

    dashboard.expects_failed_requests = True
    await dashboard.go("run", id="absent")
    await dashboard.shows('There is no run "absent"')


async def test_queues_are_drawn_paused_and_mended_and_agents_text_stays_text(sidecar, other, dashboard):
    page = dashboard.page
    await dashboard.open(sidecar)
    await sidecar.subscribe(MARKUP)
    await sidecar.publish_many(3)
    await other.nack(await other.take(MARKUP), outcome="dead", error=MARKUP)
    await expect(page.get_by_role("link", name="Agent second")).to_be_visible()
    await dashboard.shows(*(await sidecar.get("/v1/signals")).ok()["meaning"].values())

    await page.get_by_role("link", name=f"Subscription {MARKUP}, 1 dead").click()
    await expect(page.get_by_role("img", name="now 2")).to_be_visible()
    await dashboard.link("Subscriptions").click()
    await dashboard.confirm("Pause")
    await sidecar.until_status(MARKUP, paused=True)
    await dashboard.confirm("Resume")
    await sidecar.until_status(MARKUP, paused=False)

    await dashboard.link("Dead letters").click()
    await expect(page.locator(".failure")).to_have_text(MARKUP)
    await expect(dashboard.main.locator("img, b")).to_have_count(0)
    await dashboard.confirm("Retry")
    await dashboard.shows("No dead letters")
    assert (await sidecar.status(MARKUP))["backlog"] == 3


async def test_resources_state_and_the_trail_are_shown_and_a_refresh_disturbs_nothing(fleet, dashboard):
    page = dashboard.page
    sidecar = await fleet.start(providers__farm__kind="generic", providers__farm__succeeded="done")
    (await sidecar.post("/v1/leases/browser", {"ttl": 300})).ok()
    (await sidecar.put("/v1/budgets/llm", {"limits": {"requests": {"rate": 5, "per": "7d"}}})).ok()
    (await sidecar.post("/v1/budgets/llm/take")).ok()
    (await sidecar.post("/v1/jobs", {"provider": "farm", "id": "render-1"})).ok()
    for value in (EXACT, f'{{"9":[],"1":{{"value":"}}\\","}},"n":{EXACT}}}'):
        (await sidecar.put(f"/v1/state/notes/{segment(MARKUP)}", f'{{"value":{value}}}'.encode())).ok()
    await sidecar.publish_many(60)

    await dashboard.open(sidecar, "leases")
    await dashboard.confirm("Break")
    await dashboard.shows("No lease is held")
    for view, text in {"Budgets": "4 of 5 left", "Jobs": "render-1", "State": "notes"}.items():
        await dashboard.link(view).click()
        await dashboard.shows(text)

    await dashboard.link("notes").click()
    await page.locator("summary").click()
    await page.get_by_label("Key prefix").fill("half typed")
    (await sidecar.put("/v1/state/notes/0-first", {"value": None})).ok()
    await dashboard.shows("0-first")
    await expect(page.get_by_label("Key prefix")).to_be_focused()
    await expect(page.get_by_label("Key prefix")).to_have_value("half typed")
    await expect(page.locator("details[open] pre")).to_contain_text('{ "9": [], "1": { "value": "}\\"," }, "n": {')
    await dashboard.link(MARKUP).click()
    await dashboard.shows(EXACT.replace("\\u00e9", "é"), '"a": 123456789012345678901234567890', '"z": 1.0')

    await dashboard.link("Audit trail").click()
    await expect(page.locator("tbody tr").first).to_contain_text("0-first")
    await page.evaluate("scrollTo(0, 400)")
    await sidecar.publish(id="latest")
    await expect(page.locator("tbody tr").first).to_contain_text("latest")
    assert await page.evaluate("scrollY") >= 400
    await dashboard.link("Next").click()
    await dashboard.shows("Page 2", "lease.granted")
    await page.get_by_label("Event id").fill("e7")
    await dashboard.press("Filter")
    await expect(page.locator("tbody tr")).to_have_count(1)
    await dashboard.press("Verify the chain")
    await dashboard.shows("The chain is whole.")


async def test_the_trail_stands_still_under_the_pointer_and_then_catches_up(sidecar, dashboard):
    await sidecar.publish_many(60, prefix="early")
    await dashboard.open(sidecar, "audit")
    await dashboard.shows("early59")
    rows = dashboard.main.locator("tbody tr")
    count = await rows.count()
    await rows.first.hover()

    await sidecar.publish_many(60, prefix="late")

    await expect(dashboard.page.get_by_text("Rows keep their places")).to_be_visible()
    await expect(rows).to_have_count(count)
    await expect(rows.first).to_contain_text("early59")
    await expect(dashboard.main.locator("[data-gone]")).to_have_count(0)
    await dashboard.page.mouse.move(0, 0)
    await expect(rows.first).to_contain_text("late59")
