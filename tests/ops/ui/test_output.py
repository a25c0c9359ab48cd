"""Output in the browser: in the dashboard, and in the example's chat page."""

import re
import signal
import subprocess
import sys

import pytest
from playwright.async_api import expect

from sidecar.cli.local.servers import free_port
from tests.cli.conftest import bare_cli  # noqa: F401
from tests.examples.readme import ROOT
from tests.harness.fleet import clean_environment
from tests.harness.waiting import eventually
from tests.ops.ui.test_views import MARKUP
from tests.work.output.said import post, read, say
from tests.work.runs.graphs import submit, take_all, task

pytestmark = pytest.mark.tools

CHAT = ROOT / "examples/chat"
# Passes on "Message 1 was: w0 w1 w2", and the rest of the answer once a file is there.
HELD_AFTER_W2 = '"$0" "$1" | { dd bs=1 count=23 2>/dev/null; until [ -e "$2" ]; do sleep 0.05; done; cat; }'


async def test_a_tasks_output_shows_as_it_comes_as_text(sidecar, dashboard):
    output = dashboard.page.locator(".task .output pre")
    await sidecar.subscribe(backoff={"initial": 0.01})
    await submit(sidecar, {"a": task(), "b": task()})
    taken = await take_all(sidecar, 2)
    await dashboard.open(sidecar, "run", id="r", task="a")
    await dashboard.shows("Subscription")
    await say(sidecar, taken["b"], "Another's")
    await say(sidecar, taken["a"], MARKUP, " more")
    await expect(output).to_have_text(f"{MARKUP} more")

    await sidecar.nack(taken["a"])
    again = await sidecar.take()
    (await post(sidecar, again, b'[{"text": "Anew"}, {"data": {"n": 12345678901234567890123}}]')).ok()
    await expect(output).to_have_text('Anew\n{"n": 12345678901234567890123}\n')
    await say(sidecar, again, "line\n" * 30_000 + "last")
    await expect(output).to_have_text(re.compile("last$"))
    await dashboard.shows("Earlier output is not shown.")
    assert await output.evaluate("it => [it.textContent.length, it.scrollTop > 0]") == [100_000, True]

    await dashboard.go("run", id="r", task="b")
    await expect(output).to_have_text("Another's")


async def test_the_chat_page_outlasts_a_reload_and_kills_of_worker_and_sidecar(fleet, bare_cli, dashboard, tmp_path):  # noqa: F811
    page, origin, public = dashboard.page, f"http://127.0.0.1:{free_port()}", f"127.0.0.1:{free_port()}"
    behind = await fleet.start(public_url=f"http://{public}")  # the worker's and the application's
    addresses = {"public_listen": public, "public_url": f"http://{public}", "public_origins": origin}
    patience = {"subscriptions__chat__ack_timeout": "12s"}  # a stall must not void an attempt
    front = await fleet.spawn("public", config=CHAT / "sidecar.toml", **addresses, **patience)
    answer, words = page.locator(".answer").last, [f"w{number}" for number in range(6)]
    # Every text that the page ever shows is noted, through reloads.
    seen = []
    await page.expose_function("note", seen.append)
    watch = "new MutationObserver(() => document.querySelectorAll('.answer').forEach((it) => note(it.textContent)))"
    await page.add_init_script(f"{watch}.observe(document, {{subtree: true, childList: true}})")
    dashboard.expects_failed_requests, dashboard.origins = True, [origin, f"http://{public}"]

    def start_worker():
        agent = ("sh", "-c", HELD_AFTER_W2, sys.executable, CHAT / "agent.py", tmp_path / "go")
        return bare_cli.start("work", "chat", "--output", "--", *agent, SIDECAR_URL=behind.url)

    async def ask(question):
        await page.get_by_label("Message").fill(question)
        await dashboard.press("Send")

    command = [sys.executable, CHAT / "app.py", origin.rpartition(":")[2]]
    with subprocess.Popen(command, env=clean_environment(SIDECAR_URL=behind.url), stdout=subprocess.PIPE) as app:
        try:
            worker = await start_worker()
            app.stdout.readline()
            await page.goto(origin)
            await ask(" ".join(words))
            await expect(answer).to_contain_text("w1")
            await page.reload()
            await expect(answer).to_contain_text("w2")
            killed_at = len(seen)
            await worker.stop(signal.SIGKILL, -signal.SIGKILL)
            await start_worker()
            await fleet.advance("12s")
            await eventually(lambda: "" in seen[killed_at:] and "w2" in seen[-1], 30)

            links = {url for url in dashboard.requests if "/links/" in url}
            front.kill()
            await expect(page.get_by_role("status")).to_have_text("Reconnecting…")
            (tmp_path / "go").touch()
            front.launch()
            await expect(page.get_by_role("button")).to_be_enabled()
            whole = f"Message 1 was: {' '.join(words)}"
            await expect(answer).to_have_text(whole)
            assert {url for url in dashboard.requests if "/links/" in url} == links, "EventSource resumed by itself"
            assert all(map(whole.startswith, seen))

            await ask(MARKUP)
            await expect(page.get_by_role("button")).to_be_enabled()
            await page.reload()
            await expect(page.locator(".answer")).to_have_text([whole, f"Message 2 was: {MARKUP}"])
        finally:
            app.kill()

    second, first = (await behind.get("/v1/runs")).ok()["runs"]
    resets = [[it["kind"] for it in await read(behind, run["id"])].count("reset") for run in (first, second)]
    assert resets == [1, 0]
    assert not any(link[-32:] in front.log_file.read_text() for link in links)
