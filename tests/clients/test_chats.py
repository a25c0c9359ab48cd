"""`format=ag-ui` and `format=vercel`, as their official clients read them."""

import asyncio

import pytest

from tests.clients.programs import report_of
from tests.harness.waiting import eventually
from tests.work.links.test_links import link
from tests.work.output.said import post, say
from tests.work.runs.graphs import submit, take_all, task

pytestmark = pytest.mark.tools


async def test_both_show_only_what_stands_after_a_reset_and_after_a_resume(fleet, tmp_path):
    sidecar = await fleet.start_public()
    await sidecar.subscribe(backoff={"initial": 0.01})
    for run in ("failed", "cancelled"):
        await submit(sidecar, {"a": task()}, run)
        delivery = await sidecar.take()
        await say(sidecar, delivery, "so far")
        if run == "failed":
            await sidecar.nack(delivery, outcome="dead", error="private")
    (await sidecar.post("/v1/runs/cancelled/cancel")).ok()
    await submit(sidecar, {"steady": task(), "shaky": task()})
    taken = await take_all(sidecar, 2)
    steady, shaky = taken["steady"], taken["shaky"]
    await say(sidecar, steady, "Kept\n")
    (await post(sidecar, shaky, [{"data": {"void": True}}, {"text": "one"}, {"text": " two"}])).ok()

    links = [sidecar.public.url + await link(sidecar, run) for run in ("r", "failed", "cancelled")]
    reading = asyncio.create_task(report_of("chats.mjs", *links, READY=str(tmp_path / "ready")))
    await eventually(lambda: reading.done() or (tmp_path / "ready").exists(), 60)
    await sidecar.nack(shaky)
    shaky = await sidecar.take()
    (await post(sidecar, shaky, [{"text": "Anew ☃"}, {"data": {"n": 1}}, {"text": "after"}])).ok()
    await say(sidecar, steady, "whole")
    await sidecar.ack(shaky)
    await sidecar.ack(steady)
    live, failed, cancelled = await reading

    def expected(texts, parts, data, ag_ui_end, vercel_end):
        ag_ui = {"texts": ["Hi", *texts], "data": data, "end": ag_ui_end}
        return [[ag_ui] * 2, [{"messages": [["Hi"], parts], "end": vercel_end}] * 2]

    texts = ["Kept\nwhole", "Anew ☃", "after"]
    assert live == expected(texts, [*texts[:2], {"n": 1}, "after"], [{"n": 1}], ["thread", "mine", None], "ready")
    assert failed == expected(["so far"], ["so far"], [], "The run has failed.", "The run has failed.")
    assert cancelled == expected(["so far"], ["so far"], [], ["thread", "mine", "cancelled"], "ready")
