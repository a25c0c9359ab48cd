"""What every view gets from the shared parts."""

import re
import time

import pytest
from playwright.async_api import expect

from tests.harness.faults import until_flushed
from tests.harness.waiting import eventually

pytestmark = pytest.mark.tools

LONG = "nightly-" + "very-" * 20 + "long-0042"


async def submit(sidecar, id, data=None):
    (await sidecar.post("/v1/runs", {"id": id, "tasks": {"approve": {"manual": True, "data": data}}})).ok()


async def test_a_click_meets_the_row_that_it_was_aimed_at_and_acts_once(sidecar, dashboard):
    page = dashboard.page
    rows, dialog = page.locator("tbody tr"), page.get_by_role("dialog")
    for id in ("run-1", "run-2", "run-3"):
        await submit(sidecar, id)
    await sidecar.subscribe()
    await dashboard.open(sidecar, "subscription", name="work")
    await dashboard.confirm("Pause")
    await page.get_by_role("button", name="Resume").hover()
    # The second click of a double click, late enough to find the opposite button.
    await page.mouse.down(click_count=2)
    await page.mouse.up(click_count=2)
    assert await dialog.count() == 0

    await dashboard.link("Approvals").click()
    aimed = rows.filter(has_text="run-2").get_by_role("button", name="Reject")
    await aimed.hover()
    assert not any("/resume" in url for url in dashboard.requests)
    before = await aimed.bounding_box()
    (await sidecar.post("/v1/runs/run-1/tasks/approve/resolve", {"outcome": "done"})).ok()
    await submit(sidecar, "run-4")
    await expect(rows).to_contain_text(["run-1", "run-2", "run-3", "run-4"])
    await expect(rows.first.get_by_role("button")).to_have_count(0)
    await expect(page.get_by_text("Rows keep their places")).to_be_visible()
    assert (await aimed.bounding_box())["y"] == before["y"]

    await aimed.dblclick()
    await dialog.get_by_role("textbox").first.fill("Too dear")
    dashboard.expects_failed_requests = True
    await page.context.set_offline(True)
    await page.keyboard.press("Enter")
    await expect(dialog.get_by_role("alert")).to_contain_text("does not answer")
    await expect(dialog.get_by_role("textbox").first).to_have_value("Too dear")
    await page.context.set_offline(False)
    await page.keyboard.press("Enter")
    await expect(dialog).to_have_count(0)
    assert (await sidecar.get("/v1/runs/run-2/tasks/approve")).ok()["error"] == "Too dear"
    await page.get_by_role("heading", name="Approvals").click()
    await expect(rows).to_have_count(2)
    await expect(page.get_by_text("Rows keep their places")).to_be_hidden()

    await dashboard.press("Approve")
    await expect(dialog).to_be_visible()
    await page.go_back()
    await expect(dialog).to_have_count(0)
    assert [it["run"] for it in (await sidecar.get("/v1/approvals")).ok()["approvals"]] == ["run-3", "run-4"]


async def test_times_text_and_places_are_right_with_a_fast_clock_and_on_a_phone(fleet, sidecar, dashboard):
    page = dashboard.page
    await page.clock.set_system_time(time.time() + 7200)
    await submit(sidecar, LONG, "Größe?\n日本語")
    await submit(sidecar, "other", {"note": 'é\n"\\n', "n": "3"})
    await sidecar.publish_many(120)
    await page.set_viewport_size({"width": 360, "height": 700})
    await dashboard.open(sidecar, "approvals")
    first, second = page.locator("tbody tr").first, page.locator("tbody tr").last
    await expect(first.locator("[data-heading=Waiting]")).to_have_text(re.compile(r"^[\d.]+ (ms|s|min)"))
    assert "Größe?\n日本語" in await first.inner_text()
    assert 'é\n\\"\\\\n' in await second.inner_text()
    for button in await first.get_by_role("button").all():
        box = await button.bounding_box()
        assert 0 <= box["x"] <= 360 - box["width"]
    name = dashboard.link(LONG)
    copied = "(it) => (getSelection().selectAllChildren(it), getSelection().toString())"
    assert (await name.evaluate(copied)).strip() == LONG
    assert (await name.locator(".cut").bounding_box())["width"] < 20

    await page.set_viewport_size({"width": 1400, "height": 700})
    await until_flushed(fleet)
    await dashboard.link("Audit trail").click()
    await dashboard.shows("e119")
    await page.evaluate("addEventListener('click', () => (window.clickedAt = scrollY), { once: true })")
    await dashboard.link("Next").click()
    bottom = await page.evaluate("clickedAt")
    await dashboard.shows("Page 2")
    await expect(page.locator("tbody tr").first).to_be_in_viewport()
    await dashboard.link("Leases").click()
    await dashboard.shows("No lease is held")
    # This click saves a position between the change of address and `hashchange`, as the end of a scroll may.
    await page.evaluate("addEventListener('popstate', () => document.body.click(), { once: true }), history.go(-2)")
    await dashboard.shows("Page 1")

    async def is_back():
        position, lowest = await page.evaluate("[scrollY, document.documentElement.scrollHeight - innerHeight]")
        return position > 0 and abs(position - min(bottom, lowest)) <= 1

    await eventually(is_back)
    await page.get_by_label("Event id").fill("  e7 ")
    await page.keyboard.press("Enter")
    await expect(page.locator("tbody tr")).to_have_count(1)

    nothing = """async () => {
        const { nothingHere } = await import("./ui/parts/lists.js");
        const { render } = await import("./ui/lib/dom.js");
        const box = document.createElement("div");
        render(box, nothingHere("None at all"));
        return [box.querySelector(".lead")?.textContent ?? box.textContent, box.querySelector("a")?.hash];
    }"""
    for params, expected in (
        ({"name": "s", "prefix": "x"}, ["Nothing matches this filter", "#/space?name=s"]),
        ({"name": "s"}, ["None at all", None]),
        ({"name": "s", "page": "0.7a"}, ["Nothing is left on this page", "#/space?name=s"]),
    ):
        await dashboard.go("space", **params)

        async def is_worded(expected=expected):
            return await page.evaluate(nothing) == expected

        await eventually(is_worded)

    dashboard.expects_failed_requests = True
    await dashboard.go("subscription", name="absent")
    await dashboard.shows("There is no subscription")
    await expect(dashboard.main).not_to_contain_text("PUT")
