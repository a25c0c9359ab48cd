"""The token, the policy, what is live, a proxy, and outages."""

import json

import pytest
from playwright.async_api import expect

from sidecar.cli.local.servers import free_port
from tests.core.ha.conftest import fleet_on  # noqa: F401
from tests.harness.clusters import SentinelGroup, command
from tests.harness.faults import start
from tests.ops.ui.proxy import proxy_to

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
    policies = json.dumps({"viewer": {"operator": ["view", "dead"], "spaces": ["notes-*"]}, "*": {}})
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
    await dashboard.shows("Who holds what")
    rights = [["pauseSubscription", "work"], ["dropDeadLetter", "1"], ["putKey", "notes-1", "k"], ["putKey", "x", "k"]]
    offered = """async (rights) => {
        const { action } = await import("./ui/parts/actions.js");
        return rights.map((right) => action("Do", { right }) !== null);
    }"""
    assert await dashboard.page.evaluate(offered, rights) == [False, True, True, False]
    refusal = """async () => {
        const { send } = await import("./ui/lib/api.js");
        return send("POST", "subscriptions/work/pause").catch((problem) => problem.message);
    }"""
    assert await dashboard.page.evaluate(refusal) == "You may not do that through this sidecar."


async def test_behind_a_proxy_it_is_live_only_while_that_is_true_and_asks_for_a_new_token(fleet, dashboard, tmp_path):
    token, page = tmp_path / "token", dashboard.page
    token.write_text("old")
    sidecar = await fleet.start(api_token_file=token)
    sidecar.session.headers["Authorization"] = "Bearer old"
    dashboard.expects_failed_requests = True
    await sidecar.subscribe()
    await sidecar.publish()
    delivery = await sidecar.take()
    (await sidecar.post("/v1/runs", {"id": "a/b", "tasks": {"sign": {"manual": True}}})).ok()

    async def sign_in(value):
        await page.get_by_label("API token").fill(value)
        await page.keyboard.press("Enter")
        await dashboard.says("Live")

    async with proxy_to(sidecar.url) as proxy:
        await dashboard.open(proxy, "subscription", name="work")
        await page.goto(f"{proxy.url}/ui/#/subscription?name=work")
        await sign_in("old")
        # Progress leaves no audit record. By the second, any earlier change has been announced.
        for progress in ("a third", "two thirds"):
            (await sidecar.settle("extend", delivery, {"progress": progress})).ok()
            await dashboard.shows(progress)

        proxy.refuses = "/deliveries"
        await dashboard.says("Not live")
        await dashboard.shows("A proxy answered 502", "may be out of date", "two thirds")
        await page.set_viewport_size({"width": 1000, "height": 400})
        for top in (0, 5000):
            await page.evaluate(f"scrollTo(0, {top})")
            await expect(page.get_by_role("alert")).to_be_in_viewport(ratio=1)
            await expect(page.get_by_text("Not live")).to_be_in_viewport()
        proxy.refuses = None
        await dashboard.says("Live")

        await dashboard.link("Approvals").click()
        await dashboard.press("Reject")
        await page.get_by_role("textbox").first.fill("Half a thought")
        token.write_text("new")
        await dashboard.shows("The token has been changed.")
        await sign_in("new")
        await expect(page.get_by_role("dialog").get_by_role("textbox").first).to_have_value("Half a thought")
        await page.keyboard.press("Enter")
        await dashboard.shows("Nothing waits for approval")


@pytest.mark.slow
async def test_it_follows_a_sentinel_failover(fleet_on, dashboard):  # noqa: F811
    fleet = await fleet_on(redis=SentinelGroup)
    sidecar = await fleet.start()
    dashboard.expects_failed_requests = True
    await sidecar.subscribe()
    await dashboard.open(sidecar, "subscription", name="work")
    await dashboard.shows("Who holds what")
    await dashboard.says("Live")

    async def set_quorum(count):
        for sentinel in fleet.redis.sentinels:
            await command(sentinel, "SENTINEL", "SET", fleet.redis.name, "quorum", count)

    await set_quorum(9)  # puts the failover off until the outage has been seen
    fleet.redis.nodes[0].kill()
    await dashboard.says("Closed")
    await dashboard.shows("Redis", "may be out of date", "Who holds what")
    await set_quorum(2)
    await sidecar.until_ready(60)
    await dashboard.says("Live")
    await expect(dashboard.page.get_by_role("alert")).to_have_count(0)
    await sidecar.until_status()
    await sidecar.publish(id="after-the-failover")
    await sidecar.take()
    await dashboard.shows("after-the-failover")
    await dashboard.confirm("Pause")
    await sidecar.until_status(paused=True)


async def test_it_says_when_the_namespace_is_closed_or_the_sidecar_gone_and_comes_back(own_fleet, dashboard):
    sidecar, page = await own_fleet.start(listen=f"127.0.0.1:{free_port()}"), dashboard.page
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
