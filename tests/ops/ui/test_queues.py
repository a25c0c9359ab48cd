"""Subscriptions and dead letters."""

import re

import pytest
from playwright.async_api import expect

from tests.messaging.queues.steps import kill, troubled_subscriptions
from tests.work.runs.graphs import submit, task

pytestmark = pytest.mark.tools

TRACEBACK = 'Traceback (most recent call last):\n  File "a.py", line 3\n    read()\nValueError: naïve'
AGE = re.compile("1[1-4] min")  # the step of the clock, and what the test has taken


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


async def test_subscriptions_show_trouble_first_stay_true_and_are_steered_as_seen(fleet, sidecar, dashboard):
    page, dialog = dashboard.page, dashboard.page.get_by_role("dialog")
    rows = page.locator("tbody tr")
    await troubled_subscriptions(sidecar)
    for number in range(20):
        await sidecar.subscribe(f"idle-{number:02}", ["nothing"])

    await dashboard.open(sidecar, "subscriptions")
    await dashboard.shows("26 subscriptions, 5 in trouble")
    states = ["refuses publishers", "breaker open, trial in", "has dead letters", "paused", "held by max in flight"]
    for index, state in enumerate([*states, "active"]):
        await expect(rows.nth(index)).to_contain_text(state)
    await expect(rows.first).not_to_contain_text("active")
    await fleet.advance("11m")
    await expect(rows.nth(1)).to_contain_text("breaker half open")
    await expect(rows.first).to_contain_text("no agent is taking")
    await expect(rows.first).to_contain_text(AGE)

    await dashboard.link("Name").click()
    await expect(rows.first).to_contain_text("calm")
    await page.get_by_label("Name or type").fill("nobody")
    await dashboard.press("Search")
    await dashboard.shows("Nothing matches this filter")
    await page.set_viewport_size({"width": 360, "height": 700})
    await page.get_by_label("Name or type").fill(" PAUSED ")
    await dashboard.press("Search")
    await expect(rows).to_have_count(1)
    box = await button(rows, "Resume").bounding_box()
    assert max(box["x"] + box["width"], await page.evaluate("document.documentElement.scrollWidth")) <= 360

    await button(rows, "Resume").click()
    await expect(dialog).to_contain_text("Resume v-paused?")
    for verb in ("resume", "pause"):
        (await sidecar.post(f"/v1/subscriptions/v-paused/{verb}")).ok()
    dashboard.expects_failed_requests = True
    await button(dialog, "Resume").click()
    await expect(dialog).to_contain_text("since you looked, so nothing was done")
    assert (await sidecar.status("v-paused"))["paused"]

    await dashboard.go("subscription", name="z-full")
    await dashboard.shows("Events of its types are refused", AGE)
    await dashboard.confirm("Pause")
    await sidecar.until_status("z-full", paused=True)


async def test_dead_letters_are_grouped_and_only_those_that_were_seen_are_retried(sidecar, dashboard):
    page, dialog = dashboard.page, dashboard.page.get_by_role("dialog")
    groups = page.get_by_role("region", name="By error").get_by_role("article")
    letters = page.locator("article:has(.failure)")
    await sidecar.subscribe(types=["work"])
    await kill(sidecar, [TRACEBACK], prefix="odd")
    await kill(sidecar, [f"No page {number}" for number in range(1003)])
    await submit(sidecar, {"late": task(), "open": {"manual": True}})
    await sidecar.nack(await sidecar.take(), outcome="dead", error="Too late.")
    (await sidecar.post("/v1/runs/r/cancel")).ok()

    await dashboard.open(sidecar, "dead", subscription="wrok")
    await dashboard.shows("Nothing matches this filter")
    await dashboard.link("Clear the filter").click()
    await dashboard.shows("3 groups in 1,005 letters", "… ValueError: naïve", "odd0 (doc/odd0)", "and 1,000 more")
    assert (await letters.first.locator(".failure").inner_text()).strip() == TRACEBACK

    await button(letters.first, "Retry").click()
    await expect(dialog).to_contain_text("Retry event odd0?")
    assert TRACEBACK in await dialog.inner_text()
    (await sidecar.post(f"/v1/dead/{(await sidecar.dead())[0]['id']}/retry")).ok()
    await sidecar.nack(await sidecar.take(), outcome="dead", error="Again.")
    dashboard.expects_failed_requests = True
    await button(dialog, "Retry").click()
    await expect(dialog).to_contain_text("so nothing was done")
    await button(dialog, "Back").click()
    assert (await sidecar.status())["dead"] == 1005

    await dashboard.link("1,003 letters").click()
    await dashboard.shows("Letters of one group")
    await expect(letters.first).to_contain_text("No page")
    await button(groups.first, "Retry group").click()
    await expect(dialog).to_contain_text("Retry 1,003 dead letters of work?")
    await kill(sidecar, ["No page 0"], prefix="unseen")
    (await sidecar.delete(f"/v1/dead/{(await sidecar.dead())[0]['id']}")).ok()
    await button(dialog, "Retry group").click()
    await dashboard.has_toasted("Retried 1,002 of 1,003 dead letters of work. 1 had been retried or dropped")
    assert [it["error"] for it in await sidecar.dead()] == ["Too late.", "Again.", "No page 0"]

    await dashboard.go("dead", subscription="work")
    await dashboard.shows("3 groups in 3 letters")
    await dashboard.confirm("Retry all")
    await dashboard.has_toasted("Retried 2 of 3 dead letters of work. 1 not retried: This task's run has been")
    await dashboard.shows("1 group in 1 letter")
    await dashboard.confirm("Retry all")
    await dashboard.has_toasted("Retried 0 of 1 dead letter", "bad")
    await dashboard.confirm("Drop")
    await dashboard.has_toasted("Dropped task late of r from work.")
    assert await sidecar.dead() == []
