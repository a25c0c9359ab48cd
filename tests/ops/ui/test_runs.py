"""Runs and approvals in the browser."""

import re

import pytest
from playwright.async_api import expect

pytestmark = pytest.mark.tools

RUN = "a/b #1?"


async def test_a_run_is_followed_and_steered(fleet, dashboard):
    sidecar, page = await fleet.start(watchdog_stale=1), dashboard.page
    await dashboard.open(sidecar, "runs")
    await dashboard.shows("No runs yet")
    tasks = {
        "draft": {"to": "work"},
        "sign": {"manual": True, "needs": ["draft"], "data": "Send it?"},
        "send": {"to": "work", "needs": ["draft", "sign"]},
    }
    (await sidecar.post("/v1/runs", {"id": RUN, "tasks": tasks})).ok()
    await dashboard.link(RUN).click()
    await dashboard.shows("Stalled: no subscriber", "Start the agent that creates it.")

    nodes = page.locator(".node")
    await nodes.first.focus()
    await page.keyboard.press("ArrowRight")
    await expect(nodes.nth(1)).to_be_focused()
    await page.keyboard.press("ArrowLeft")
    await page.keyboard.press("Enter")
    await sidecar.subscribe(types=[])
    await sidecar.nack(await sidecar.take(), outcome="dead", error="Out of ink")
    await expect(page.get_by_role("region", name="Task draft")).to_contain_text("Out of ink")
    await expect(nodes.first).to_be_focused()

    await dashboard.press("Retry failed tasks")
    (await sidecar.settle("ack", await sidecar.take(), b'{"result": 12345678901234567890123}')).ok()
    await dashboard.shows("12345678901234567890123")
    await expect(page.locator(".lane").first.locator(".span.bad")).to_have_count(1)

    await dashboard.link("Approvals").click()
    await dashboard.shows("Send it?")
    await dashboard.confirm("Reject", "Too long")
    await dashboard.shows("Nothing waits for approval")
    await dashboard.go("run", id=RUN)
    await dashboard.shows("sign: Too long")
    await dashboard.press("Retry failed tasks")
    await dashboard.link("Approvals").click()
    await dashboard.confirm("Approve", "Go ahead")
    assert (await sidecar.take())["results"]["sign"] == "Go ahead"

    await dashboard.go("run", id=RUN)
    await dashboard.confirm("Cancel run")
    await expect(nodes.last).to_have_attribute("aria-label", re.compile("send, cancelled"))
    await dashboard.go("runs", show="done")
    await dashboard.shows("No done runs")


async def test_wide_and_deep_runs_are_folded_and_paged(sidecar, dashboard):
    page, parts = dashboard.page, {f"part-{n}": {"to": "many", "needs": ["plan"]} for n in range(9998)}
    wide = {"plan": {"manual": True}, **parts, "join": {"to": "one", "needs": list(parts)}}
    deep = {f"step-{n}": {"to": "one", "needs": [f"step-{n - 1}"] if n else []} for n in range(600)}
    for name, tasks in (("wide", wide), ("deep", deep)):
        (await sidecar.post("/v1/runs", {"id": name, "tasks": tasks})).ok()

    await dashboard.open(sidecar, "run", id="wide")
    await expect(page.locator(".node")).to_have_count(3)
    await page.get_by_role("link", name="9,998 × many").click()
    await dashboard.shows("Tasks 1 to 50 of 9,998")
    await dashboard.link("Next").click()
    await dashboard.shows("Tasks 51 to 100")
    await page.get_by_label("Task name").fill("part-9997")
    await page.keyboard.press("Enter")
    await expect(page.locator(".lane")).to_have_count(1)
    assert sum("results=false" in url for url in dashboard.requests) == 1

    await dashboard.go("run", id="deep", task="step-300")
    await dashboard.shows("Stages 300 to 304 of 600")
    await dashboard.link("Later").click()
    await dashboard.shows("Stages 304 to 308")
