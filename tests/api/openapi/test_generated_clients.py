"""A handoff through the clients that the usual generators make of the document."""

import asyncio
import re
import shutil
import sys
from pathlib import Path

import pytest

from tests.api.openapi.contract import CALLS
from tests.shipping.programs import run

pytestmark = pytest.mark.tools

IN_PYTHON = """
import sys
from client import Client, models
from client.api.budgets import put_budget, settle_budget, take_budget
from client.api.deliveries import ack, take_deliveries
from client.api.events import publish
from client.api.subscriptions import put_subscription

client = Client(sys.argv[1], raise_on_unexpected_status=True)
put_subscription.sync("writer", client=client, body=models.SubscriptionSettings(types=["research.done"]))
event = models.NewEvent(type_="research.done", data={"n": 1})
event["team"] = "blue"
publish.sync(client=client, body=event)
(delivery,) = take_deliveries.sync("writer", client=client).deliveries

limits = models.BudgetSettings.from_dict({"limits": {"tokens": {"rate": 100, "per": "30d"}}})
put_budget.sync("models", client=client, body=limits)
ticket = take_budget.sync("models", client=client, body=models.BudgetTake.from_dict({"cost": {"tokens": 50}})).ticket
settlement = models.BudgetSettle.from_dict({"ticket": ticket, "cost": {"tokens": 30}})
settle_budget.sync("models", client=client, body=settlement)

draft = models.NewEvent(type_="draft.done", data=delivery.event.data)
ack.sync(delivery.id, client=client, body=models.Ack(emit=[draft]))
"""


@pytest.fixture
async def within(sidecar, tmp_path):
    """Runs a program in a folder that has the sidecar's `openapi.json`."""
    (tmp_path / "openapi.json").write_bytes((await sidecar.get("/openapi.json")).body)
    return lambda *command: asyncio.to_thread(run, *command, cwd=tmp_path)


async def assert_handed_off(sidecar):
    cause, effect = await sidecar.events()
    assert (cause["team"], effect["type"], effect["cause"], effect["data"]) == (
        "blue",
        "draft.done",
        cause["id"],
        {"n": 1},
    )
    assert round((await sidecar.get("/v1/budgets/models")).ok()["remaining"]["tokens"]) == 70


async def test_openapi_python_client_has_every_operation_and_makes_a_handoff(sidecar, within, tmp_path):
    # In the working folder, since its dependencies conflict with the project's.
    await within(
        sys.executable, "-m", "pip", "install", "--no-compile", "--target", ".", "openapi-python-client==0.29.1"
    )
    options = ("--path", "openapi.json", "--meta", "none", "--output-path", "client")
    await within(sys.executable, "-m", "openapi_python_client", "generate", *options)
    await within(sys.executable, "-c", IN_PYTHON, sidecar.url)

    generated = {it.stem.replace("_", "") for it in tmp_path.glob("client/api/*/[a-z]*.py")}
    assert generated == {str(call).lower() for call in CALLS}
    await assert_handed_off(sidecar)


async def test_openapi_typescript_compiles_strictly_and_makes_a_handoff(sidecar, within, tmp_path):
    shutil.copytree(Path(__file__).with_name("typescript"), tmp_path, dirs_exist_ok=True)
    await within("npm", "install", "--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier")
    await within("node", "node_modules/.bin/openapi-typescript", "openapi.json", "--output", "api.ts")
    await within("node", "node_modules/.bin/tsc", "--strict", "--skipLibCheck", "--module", "nodenext", "handoff.ts")
    await within("node", "handoff.js", sidecar.url)

    # This is how it writes an object that may have no fields at all.
    assert re.findall(r".*[^=] Record<string, never>.*", (tmp_path / "api.ts").read_text()) == []
    await assert_handed_off(sidecar)
