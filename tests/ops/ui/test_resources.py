"""Leases, budgets, jobs and state: what they show is current, and an action hits what was shown."""

import time

import pytest
from playwright.async_api import expect

from tests.harness.waiting import eventually
from tests.messaging.budgets import calls as budgets
from tests.work.jobs import calls as jobs
from tests.work.jobs.provider import standing_in
from tests.work.leases import calls as leases
from tests.work.state import calls as state

pytestmark = pytest.mark.tools


def row(dashboard, text):
    return dashboard.main.locator("tbody tr").filter(has_text=text)


def cell(row, heading):
    return row.locator(f'[data-heading="{heading}"]')


async def search(dashboard, label, text):
    await dashboard.page.get_by_label(label).fill(text)
    await dashboard.press("Filter")


async def test_a_break_hits_only_the_holder_that_was_shown(sidecar, other, dashboard):
    async def fences(name):
        return {it["fence"] for it in (await leases.show(sidecar, name))["holders"]}

    dialog = dashboard.page.get_by_role("dialog")
    dashboard.expects_failed_requests = True
    stuck = await leases.acquire(sidecar, "browser")
    gpus = [await leases.acquire(sidecar, "gpu", permits=21) for _ in range(21)]
    await dashboard.open(sidecar, "leases")
    await expect(cell(row(dashboard, "browser"), "In line")).to_have_text("nobody")
    waiters = [await leases.line_up(other, "browser") for _ in range(2)]
    await expect(cell(row(dashboard, "browser"), "In line")).to_have_text("2 waitingsecond, second")

    await dashboard.press("Break")
    await expect(dialog).to_contain_text("Take browser from first?")
    await expect(dialog).to_contain_text(str(stuck["fence"]))
    await leases.release(sidecar, stuck, "browser")
    healthy = await waiters[0]
    await expect(row(dashboard, str(healthy["fence"]))).to_have_count(1)
    await dialog.get_by_role("button", name="Break").click()
    await expect(dialog).to_contain_text("nothing was broken")
    assert await fences("browser") == {healthy["fence"]}
    await dialog.get_by_role("button", name="Back").click()
    await leases.release(other, healthy, "browser")
    await waiters[1]

    await dashboard.link("21 holders").click()
    await dashboard.shows("21 of 21 in use", "Nobody waits for it.")
    await row(dashboard, str(gpus[7]["fence"])).get_by_role("button").click()
    await dialog.get_by_role("button", name="Break").click()
    await dashboard.shows("20 of 21 in use")
    assert await fences("gpu") == {it["fence"] for it in gpus} - {gpus[7]["fence"]}


async def test_a_budget_says_who_paused_it_whatever_the_browsers_clock_and_resumes_only_that_pause(fleet, dashboard):
    page = dashboard.page
    dialog, card = page.get_by_role("dialog"), page.get_by_role("region", name="llm")
    dashboard.expects_failed_requests = True
    await page.clock.set_system_time(time.time() + 120)
    async with standing_in() as provider:
        sidecar = await jobs.start(fleet, provider, {"openai": {"budget": "llm"}})
        await budgets.define(sidecar, requests=5)
        provider.answer("/v1/models", {}, 429, {"Retry-After": "55"})
        (await sidecar.get("/v1/proxy/openai/v1/models")).ok(429)
    await dashboard.open(sidecar, "budgets")
    await expect(card.locator(".badge")).to_have_text(["rate limited"])
    await dashboard.shows("Paused by a 429openai refused a call of", "Resumesin ", "In linenobody")
    waiter = await budgets.line_up(sidecar)
    await dashboard.shows("In line1 waiting")

    await dashboard.press("Resume")
    await expect(dialog).to_contain_text("Resume llm?Paused by a 429")
    (await sidecar.post(budgets.path(verb="pause"), {"for": 50})).ok()
    await expect(card.locator(".badge")).to_have_text(["rate limited", "paused"])
    await dialog.get_by_role("button", name="Resume").click()
    await expect(dialog).to_contain_text("paused again")
    assert not waiter.done()
    await dialog.get_by_role("button", name="Back").click()

    await dashboard.shows("Paused on request")
    await dashboard.confirm("Resume")
    (await waiter).ok()
    await expect(card.locator(".badge")).to_have_count(0)


async def test_jobs_show_their_current_polls_and_limits_and_are_found(fleet, dashboard):
    async with standing_in() as provider:
        sidecar = await jobs.start(fleet, provider)
        provider.answer("/v1/batches/job-1", {}, 500)
        await jobs.register(sidecar, "job-1", sla=0, deadline="2h", on_timeout="fail")
        await jobs.register(sidecar, "late", sla="5h", deadline=0.1)
        await dashboard.open(sidecar, "jobs")
        polled = row(dashboard, "job-1")
        await expect(polled).to_contain_text("Last poll: The provider answered 500")
        await expect(cell(polled, "Deadline")).to_contain_text("2 hfails in 1 h")
        await expect(cell(row(dashboard, "late"), "SLA")).to_contain_text("5 hends in 4 h")

        provider.answer("/v1/batches/job-1", {"status": "finalizing"})
        await expect(polled).to_contain_text("finalizing")
        await expect(polled).not_to_contain_text("Last poll")
        polls = (await jobs.job(sidecar, "job-1"))["polls"]

        async def shows_a_later_poll():
            return int((await cell(polled, "Polls").inner_text()).split()[0]) > polls

        await eventually(shows_a_later_poll, interval=0.2)

        for number in range(51):
            await jobs.register(sidecar, f"job-1{number}", sla="1h")
        ids = dashboard.main.locator("tbody strong")
        await search(dashboard, "Job id", " job-1 ")
        await expect(ids.first).to_have_text("job-1")
        await expect(ids).to_have_count(51)
        await dashboard.link("Overdue").click()
        await dashboard.shows("Nothing matches this filter")
        await search(dashboard, "Job id", "")
        await expect(ids).to_have_text(["late"])
        await expect(cell(row(dashboard, "late"), "Deadline")).to_contain_text("passed")


async def test_a_global_space_shows_its_scope_and_where_a_key_was_written(world, dashboard):
    fra, sin = await world.start("fra", "sin")
    for sidecar in (fra, sin):
        await state.configure(sidecar, scope="global")
    await state.put(sin, "plan", 1)
    await dashboard.open(fra, "state")
    await dashboard.shows("global", "shared with sin")
    await dashboard.go("space", name="s")
    await expect(cell(row(dashboard, "plan"), "Written by")).to_contain_text("in sin")


async def test_state_is_current_on_every_page_is_searched_and_says_what_it_has_lost(sidecar, dashboard):
    await state.configure(sidecar, history=5)
    await state.write_many(sidecar, [f"key-{number:02}" for number in range(27)])
    await dashboard.open(sidecar, "space", name="s")
    await dashboard.link("Next").click()
    await dashboard.shows("Page 2", "As of revision 27")
    for number in range(9):
        await state.put(sidecar, "key-26", f"Grüße\nline {number}")
    await dashboard.shows("As of revision 36")
    await dashboard.page.reload()
    await dashboard.shows("Page 2", "As of revision 36")
    assert await cell(row(dashboard, "key-26"), "Value").inner_text() == "Grüße\nline 8"

    await search(dashboard, "Part of a key", "absent")
    await dashboard.shows("Nothing matches this filter")
    await search(dashboard, "Part of a key", " Y-26 ")
    await expect(dashboard.main.locator("tbody strong")).to_have_text(["key-26"])
    await dashboard.link("key-26").click()
    await dashboard.shows("This history is trimmed")

    await dashboard.go("space", name="s")
    await dashboard.link("Next").click()
    await dashboard.shows("Page 2")
    for key in ("key-25", "key-26"):
        (await sidecar.delete(state.path(key))).ok()
    await dashboard.shows("Nothing is left on this page")
