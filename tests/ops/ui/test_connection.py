"""The token, the silence of an idle page, and outages."""

import json

import pytest
from playwright.async_api import expect

from tests.harness.faults import start

pytestmark = pytest.mark.tools


async def test_the_token_is_asked_for_and_kept_out_of_urls(fleet, dashboard):
    sidecar, page = await fleet.start(api_token="open-sesame"), dashboard.page
    dashboard.expects_failed_requests = True
    await dashboard.open(sidecar, "runs")
    for token, outcome in (("wrong", "That token was refused."), ("open-sesame", "No runs yet")):
        await page.get_by_label("API token").fill(token)
        await page.keyboard.press("Enter")
        await dashboard.shows(outcome)

    await page.reload()
    await dashboard.shows("Bearer $SIDECAR_API_TOKEN")
    assert await page.evaluate("[Object.values(sessionStorage), localStorage.length]") == [["open-sesame"], 0]
    assert not any("sesame" in url for url in [*dashboard.requests, page.url])
    await dashboard.press("Forget the token")
    await expect(page.get_by_label("API token")).to_be_focused()


async def test_a_policy_decides_what_is_shown_and_what_may_be_pressed(fleet, sidecar, dashboard):
    policies = json.dumps({"viewer": {"operator": ["view"]}, "*": {}})
    dashboard.expects_failed_requests = True
    await sidecar.subscribe()
    await dashboard.page.clock.install()
    nobody = await fleet.start("nobody", policies=policies)
    await dashboard.open(nobody, "subscriptions")
    await dashboard.shows("may not show the namespace")
    await dashboard.page.clock.run_for(12_000)
    await dashboard.link("Leases").click()
    await dashboard.shows("Leases")
    assert [url for url in dashboard.requests if "/v1/" in url] == [f"{nobody.url}/v1/changes"]

    dashboard.requests.clear()
    await dashboard.open(await fleet.start("viewer", policies=policies), "subscription", name="work")
    await dashboard.press("Pause")
    await expect(dashboard.page.get_by_text("does not allow 'subscriptions'")).to_be_visible()


async def test_an_idle_page_asks_for_nothing(fleet, dashboard):
    sidecar, page = await fleet.start(), dashboard.page
    await page.clock.install()
    await dashboard.open(sidecar)
    await dashboard.shows("Live sidecars")
    before = [url for url in dashboard.requests if "/v1/" in url]

    await page.clock.run_for(12_000)
    await sidecar.daemon.kernel.ticker.run_once()
    await dashboard.link("Leases").click()
    await dashboard.shows("No lease is held")
    assert [url for url in dashboard.requests if "/v1/" in url] == [*before, f"{sidecar.url}/v1/leases?limit=50"]


async def test_it_says_when_the_namespace_is_closed_or_the_sidecar_gone_and_comes_back(own_fleet, dashboard):
    sidecar, page = await own_fleet.start(), dashboard.page
    dashboard.expects_failed_requests = True
    await sidecar.subscribe("before")
    await dashboard.open(sidecar, "subscriptions")
    await dashboard.shows("before")

    own_fleet.redis.kill()
    await dashboard.shows("The namespace is closed", "Redis", "before")
    await start(own_fleet.redis)
    await expect(page.get_by_role("alert")).to_have_count(0)

    await sidecar.daemon.drain()
    await sidecar.stop()
    await dashboard.shows("Offline")
    successor = await own_fleet.start(listen=sidecar.url.removeprefix("http://"))
    await successor.subscribe("after")
    await dashboard.shows("after")
    await expect(page.get_by_role("alert")).to_have_count(0)
