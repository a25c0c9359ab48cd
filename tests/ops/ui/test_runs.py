"""Runs and approvals in the browser."""

import re

import pytest
from playwright.async_api import expect

from tests.harness.waiting import eventually
from tests.work.runs.graphs import states, submit, take_all, task

pytestmark = pytest.mark.tools

RUN = "a/b #1?"


async def test_a_run_is_followed_and_steered(fleet, dashboard):
    sidecar, page = await fleet.start("desk", watchdog_stale=1), dashboard.page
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

    await dashboard.confirm("Retry failed tasks")
    (await sidecar.settle("ack", await sidecar.take(), b'{"result": 12345678901234567890123}')).ok()
    await dashboard.shows("12345678901234567890123")
    await expect(page.locator(".lane").first.locator(".span.bad")).to_have_count(1)

    await dashboard.link("Approvals").click()
    await dashboard.shows("Send it?")
    await dashboard.confirm("Reject", "Too long")
    await dashboard.shows("Nothing waits for approval")
    await dashboard.go("run", id=RUN)
    await dashboard.shows("sign rejected by desk: Too long")
    await dashboard.confirm("Retry failed tasks")
    await dashboard.shows("waits for approval")
    await dashboard.link("Approvals").click()
    await dashboard.confirm("Approve", "Go ahead")
    assert (await sidecar.take())["results"]["sign"] == "Go ahead"

    await dashboard.go("run", id=RUN)
    await dashboard.confirm("Cancel run")
    await expect(nodes.last).to_have_attribute("aria-label", re.compile("send, cancelled"))
    await dashboard.go("runs", show="done")
    await dashboard.shows("Nothing matches this filter")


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


async def test_an_approval_on_a_phone_hits_the_task_that_was_shown(fleet, dashboard):
    sidecar, page = await fleet.start("desk"), dashboard.page
    dialog = page.get_by_role("dialog")
    long = "third-" + "x" * 200
    for run in ("first", "second", long):
        await submit(sidecar, {"approve": {"manual": True, "data": f"Pay {run[:5]}?\nZürich"}}, run)

    async def begin(run, label):
        await page.get_by_role("row").filter(has_text=run).get_by_role("button", name=label).click()

    await page.set_viewport_size({"width": 360, "height": 700})
    await dashboard.open(sidecar, "approvals")
    await expect(page.get_by_role("button", name="Reject").first).to_be_in_viewport(ratio=1)
    assert await page.evaluate("document.documentElement.scrollWidth") <= 360
    await begin("second", "Approve")
    await expect(dialog).to_contain_text("approve in second")
    assert "Pay secon?\nZürich" in await dialog.inner_text()

    (await sidecar.post("/v1/runs/first/tasks/approve/resolve")).ok()
    (await sidecar.post("/v1/runs/second/tasks/approve/resolve", {"outcome": "failed", "error": "Too dear"})).ok()
    (await sidecar.post("/v1/runs/second/retry")).ok()
    dashboard.expects_failed_requests = True
    await dialog.get_by_role("textbox").first.fill("Fine by me")
    await dialog.get_by_role("button", name="Approve").click()
    await expect(dialog).to_contain_text("The task has changed since you looked")
    await expect(dialog.get_by_role("textbox").first).to_have_value("Fine by me")
    assert [await states(sidecar, it) for it in ("second", long)] == [{"approve": "ready"}] * 2
    await dialog.get_by_role("button", name="Back").click()
    await dashboard.shows("Rejected before: Too dear")

    await begin("third", "Reject")
    assert await dialog.evaluate("it => it.scrollWidth <= it.clientWidth")
    await dialog.get_by_role("button", name="Reject").click()
    await dashboard.has_toasted(f"approve in {long} is rejected.")
    await dashboard.go("approvals", page="9" * 16)
    await dashboard.shows("Nothing is left on this page")


async def test_failures_are_explained_and_retried_as_they_were_shown(fleet, dashboard):
    sidecar, page = await fleet.start("desk"), dashboard.page
    dialog, panel = page.get_by_role("dialog"), page.locator(".task")
    traceback = "Traceback (most recent call last):\n" + "  File 'a.py', line 1\n" * 30 + "KeyError: 'ink'"
    await sidecar.subscribe(types=[])
    await submit(sidecar, {"a": task(), "b": task(), "c": task(), "sign": {"manual": True}}, "Report-17")
    await submit(sidecar, {"sign": {"manual": True}}, "other")
    taken = await take_all(sidecar, 3)
    await sidecar.nack(taken["a"], outcome="dead", error=traceback)
    await sidecar.nack(taken["b"], outcome="dead", error="No paper")
    await sidecar.nack(taken["c"], error="Try later", delay="1h")

    await dashboard.open(sidecar, "runs")
    await page.get_by_label("Part of a run id").fill(" report ")
    await page.keyboard.press("Enter")
    await expect(page.locator("tbody tr")).to_have_count(1)
    await dashboard.shows("a: Traceback (most recent call last): … KeyError: 'ink' (and 1 more)")

    await dashboard.go("run", id="Report-17", task="c")
    await expect(panel).to_contain_text(re.compile(r"Next attemptin 5\d min.*Attempt 1 failed.*Try later"))
    await dashboard.confirm("Mark done", '{"rows": 3')
    await expect(dialog).to_contain_text("That begins like JSON")
    await dialog.get_by_role("textbox").first.fill('{"rows": 12345678901234567890123}')
    await page.keyboard.press("Enter")
    await expect(dialog).to_have_count(0)
    assert (await sidecar.get("/v1/runs/Report-17/tasks/c")).ok()["result"] == {"rows": 12345678901234567890123}

    await dashboard.press("Retry failed tasks")
    (await sidecar.post("/v1/runs/Report-17/tasks/sign/resolve", {"outcome": "failed", "error": "Too long"})).ok()
    dashboard.expects_failed_requests = True
    await dialog.get_by_role("button", name="Retry failed tasks").click()
    await expect(dialog).to_contain_text("has gone from 2 to 3")
    await dialog.get_by_role("button", name="Back").click()
    await dashboard.shows("The run has failed. 3 tasks failed.", "b: No paper", "sign rejected by desk: Too long")
    await page.locator(".notice.bad summary").click()
    assert traceback in await page.locator(".notice.bad").inner_text()

    for letter in await sidecar.dead():
        (await sidecar.delete(f"/v1/dead/{letter['id']}")).ok()
    await dashboard.go("run", id="Report-17", task="b")
    await dashboard.confirm("Retry task")
    assert (await sidecar.take())["event"]["task"] == "b"
    await dashboard.go("run", id="Report-17", task="sign")
    await dashboard.shows("2 tasks failed.")
    await dashboard.press("Retry failed tasks")
    await expect(dialog).to_contain_text(re.compile("Reopen what was rejected.*sign: Too long"))
    await dialog.get_by_role("button", name="Retry failed tasks").click()
    await dashboard.has_toasted("Retried 2 failed tasks in Report-17.")
    await expect(panel.locator(".history")).to_contain_text(re.compile("rejected.*Too long.*task.retried"))


async def test_artifact_links_are_renewed_and_a_verdict_does_not_outlast_a_failed_check(fleet, dashboard):
    sidecar, page = await fleet.start(), dashboard.page
    await sidecar.subscribe(types=[])
    await submit(sidecar, {"a": task()})
    uri = (await sidecar.post("/v1/artifacts", b"A report")).ok()["uri"]
    await sidecar.ack(await sidecar.take(), artifacts=[uri])
    await dashboard.open(sidecar, "run", id="r", task="a")

    async def download():
        return await page.request.get(await dashboard.link(uri).evaluate("it => it.href"))

    async def is_served():
        return await (await download()).body() == b"A report"

    first = (await download()).url
    await fleet.advance("20m")
    assert (await page.request.get(first)).status == 403
    await eventually(is_served, 60, interval=0.2)

    await dashboard.link("Whole trail").click()
    await dashboard.shows("Others do not know their run")
    await dashboard.press("Verify the chain")
    await dashboard.shows("The chain is whole.")
    dashboard.expects_failed_requests = True
    await page.route("**/v1/audit/verify", lambda route: route.abort())
    await dashboard.press("Verify the chain")
    await dashboard.shows("The chain could not be checked.")
    await expect(dashboard.main).not_to_contain_text("The chain is whole.")


async def test_a_run_shows_where_each_task_is_worked(world, dashboard):
    fra, sin = await world.start("fra", "sin")
    await sin.subscribe()
    await submit(fra, {"check": task(region="sin")})
    stand_in = (await sin.take())["event"]["run"]
    await dashboard.open(fra, "runs")
    await dashboard.link("r").click()
    node = dashboard.page.locator(".node")
    await expect(node).to_contain_text("sin · ")
    await node.click()
    await expect(dashboard.page.get_by_role("region", name="Task check")).to_contain_text("agent@sin")
    await dashboard.shows(stand_in[:16])
