"""examples/saga, by the commands in its README."""

import json
import os
import re
import signal
import sys
from pathlib import Path

import pytest

from tests.examples.readme import ROOT
from tests.harness.waiting import eventually

SAGA = ROOT / "examples" / "saga"
_BLOCKS = re.findall(r"```\w+\n(.*?)\n```", (SAGA / "README.md").read_text(), re.DOTALL)
(PYTHON, SHELL), (SUBMIT, PAY, SHOW), (APPROVE,), SHIPPED, UNDONE = (block.splitlines() for block in _BLOCKS)

pytestmark = pytest.mark.tools  # jq


@pytest.mark.parametrize("line", [PYTHON, SHELL], ids=["python", "shell"])
async def test_an_order_is_shipped_through_a_kill_and_others_are_undone(fleet, sidecar, terminal, line):
    variables = {"SIDECAR_URL": sidecar.url, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    template = json.loads((SAGA / "run.json").read_text())
    await sidecar.subscribe("orders", types=[], backoff={"initial": 0.01})
    workers = [terminal(line, **variables)]

    def calls():
        return re.findall(r"shop: .*", "".join(worker.output for worker in workers))

    async def show(run, **query):
        return (await sidecar.get(f"/v1/runs/{run}", **query)).ok()

    async def waits(run, task, step):
        async def is_waiting():
            return (await show(run))["tasks"][task].get("waiting_for", {}).get("step") == step

        await eventually(is_waiting, 60)

    async def submit(order):
        given = template["input"] | {"order": order, "cool_off": "1h"}
        (await sidecar.post("/v1/runs", template | {"id": order, "input": given})).ok(201)

    async def undone(order):
        run = await show(order, wait=50)
        assert run["state"] == "failed"
        assert (await show(run["undo"], wait=50))["state"] == "done"
        return run["failure"]["error"]

    await terminal(SUBMIT, **variables).ends()
    await waits("order-17", "pay", "paid")
    assert "waits for step paid (event order.paid about order-17, 2d left)" in await terminal(SHOW, **variables).ends()
    workers[0].signal(signal.SIGKILL)
    await workers[0].ends(-signal.SIGKILL)
    workers.append(terminal(line, **variables))
    await terminal(PAY, **variables).ends()
    await waits("order-17", "ship", "review")
    await terminal(APPROVE, **variables).ends()
    assert (await show("order-17", wait=50))["tasks"]["ship"]["result"] == "ship-order-17"
    assert calls() == SHIPPED

    # Paid before the saga asks, and then rejected.
    await submit("order-18")
    await sidecar.publish("order.paid", subject="order-18", data={"payment": "p-1"})
    await waits("order-18", "ship", "cool-off")
    await fleet.advance("1h")
    await waits("order-18", "ship", "review")
    (approval,) = (await sidecar.get("/v1/approvals")).ok()["approvals"]
    assert approval["data"] == {"order": "order-18", "payment": "p-1"}
    await terminal(f"{APPROVE.replace('17', '18')} --error 'Looks like fraud.'", **variables).ends()
    assert "Looks like fraud." in await undone("order-18")
    assert calls()[3:] == [it.replace("17", "18") for it in SHIPPED[:2] + UNDONE]

    # Never paid, so there is nothing to refund.
    await submit("order-19")
    await waits("order-19", "pay", "paid")
    await fleet.advance("3d")
    assert "paid" in await undone("order-19")
    assert calls()[7:] == [it.replace("17", "19") for it in SHIPPED[:2] + UNDONE[1:]]
