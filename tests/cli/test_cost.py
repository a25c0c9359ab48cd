"""`sidecar tenant`, `sidecar usage`, and cost and caps in `sidecar run` and `sidecar work`."""

import csv
import io
import json
import re
import sys

from tests.cli.running import EXACT
from tests.harness.waiting import eventually
from tests.providers.proxy.rig import providers
from tests.providers.proxy.standin import StandIn
from tests.work.runs.graphs import show, task


def cells(text):
    return [re.split(r"\s{2,}", line.strip()) for line in text.splitlines()]


async def spend(sidecar, usd, label=None):
    delivery = await sidecar.take()
    (await sidecar.settle("usage", delivery, {"usd": usd, "label": label})).ok()
    await sidecar.ack(delivery)
    return delivery


async def test_a_tenants_settings_change_one_at_a_time_and_its_cap_holds_its_runs(sidecar, cli):
    await cli.run("tenant", "set", "*", "--max-cost", "$5", "--per", "DAY")
    assert (await cli.run("tenant", "set", "a/b", "--weight", "2", "--json")).json["own"] == {"weight": 2}
    await sidecar.subscribe()
    graph = json.dumps({"tenant": "other", "tasks": {"a": task(), "b": task("a")}})
    await cli.run("run", "submit", "-", "--id", "r", "--tenant", "a/b", input=graph)
    await spend(sidecar, 6)

    assert cells((await cli.run("tenant", "--capped")).out)[1:] == [
        ["a/b", "2", "1", "0", "$6.00", "$5.00 a day", "capped"]
    ]
    assert "Cap: $5.00 a day (the default)\nSpent today: $6.00\nCapped" in (await cli.run("tenant", "show", "a/b")).out
    assert "Its tenant a/b is capped" in (await cli.run("run", "show", "r")).out
    raised = (await cli.run("tenant", "set", "a/b", "--max-cost", "7.5", "--json")).json
    assert (raised["own"], raised["capped"]) == ({"weight": 2, "max_cost": {"usd": 7.5, "per": "day"}}, False)
    assert (
        "Weight: 1 (the default)\nCap: $7.50 a day\n"
        in (await cli.run("tenant", "set", "a/b", "--unset", "weight")).out
    )

    await cli.run("tenant", "delete", "*")
    assert "both --max-cost and --per" in await cli.fails("tenant", "set", "new", "--max-cost", "1")
    assert "--max-cost: 'nan' is not a number" in await cli.fails("tenant", "set", "a/b", "--max-cost", "nan")
    assert "USD: '-1' is not a number" in await cli.fails("run", "cap", "r", "-1")
    assert (await cli.run("run", "list", "--tenant", "other")).out == "There are no such runs.\n"


async def test_usage_is_a_table_or_csv_in_which_names_stay_text(sidecar, cli):
    await sidecar.subscribe()
    await cli.run("publish", "job.ready", EXACT, "--tenant", "007")
    assert (await spend(sidecar, 0.0000001, "search"))["event"]["tenant"] == "007"
    marked, plain = ["=1+1", " @a", "-2", "1e5", "'a", "TRUE", "Mar-1", "(1)"], ['Zoë, "Ltd"', "marketing", "(own)"]
    for name in marked + plain:
        await sidecar.publish(tenant=name)
        await spend(sidecar, 100)

    rows = list(csv.DictReader(io.StringIO((await cli.run("usage", "--csv", "--by", "Tenant, day")).out)))
    expected = dict.fromkeys([*(f"'{it}" for it in marked), *plain], "100.000000000") | {"'007": "0.000000100"}
    assert {it["tenant"]: it["usd"] for it in rows} == expected
    assert re.fullmatch(r"\d{4}-\d\d-\d\d", rows[0]["day"])
    *_, least, total = cells((await cli.run("usage", "--since", "2d")).out)
    assert (least[:3], total[:2]) == (["007", "search", "$0.0000001"], ["Total", "$1,100.00"])
    assert [it["usd"] for it in (await cli.run("usage", "--tenant", "=1+1", "--json")).json["usage"]] == [100]
    assert "the nearest known one is 'model'" in await cli.fails("usage", "--by", "day,modle")


ASKS_TWICE = """
import http.client, json, os, sys, urllib.parse
url = urllib.parse.urlsplit(os.environ["OPENAI_BASE_URL"])
for prompt in "ab":
    api = http.client.HTTPConnection(url.netloc)
    ask = {"model": "m", "messages": [prompt], "max_tokens": 10}
    api.request("POST", f"{url.path}/chat/completions", json.dumps(ask))
    reply = api.getresponse()
    reply.read()
    if reply.status != 200:
        sys.exit(f"HTTP {reply.status}")
"""


async def test_a_command_that_fails_at_a_cap_loses_no_attempt_and_no_call(fleet, bare_cli):
    cli = bare_cli
    async with StandIn() as upstream:
        # A call is estimated at a dollar, and costs 70 cents.
        prices = {"m": {"input": 0, "output": 100_000}}
        sidecar = await fleet.start(providers=providers(upstream, budget=None, prices=prices))
        cli.variables["SIDECAR_URL"] = sidecar.url
        await sidecar.subscribe(max_attempts=1)
        await cli.run(
            "run", "submit", "-", "--id", "r", "--max-cost", "1.5", input=json.dumps({"tasks": {"a": task()}})
        )
        worker = await cli.start("work", "work", "--proxy", "openai", "--", sys.executable, "-S", "-c", ASKS_TWICE)
        await worker.says("status 1. HTTP 402")

        shown = (await cli.run("run", "show", "r")).out
        assert "Cost: $0.70 of $1.50, with 1 call (11 tokens in, 7 out)\nCapped:" in shown
        assert re.search(r"COST\n.* a +ready .* \$0\.70", shown)
        assert cells((await cli.run("run", "list", "--capped")).out)[1][-2:] == ["$0.70", "capped"]
        await cli.run("run", "cap", "r", "2")
        await worker.says("(attempt 1) acked")

        async def usage():
            return (it := (await show(sidecar))["usage"])["calls"] == 2 and it

        assert (await eventually(usage))["saved_usd"] == 0.7
        assert (len(upstream.seen), await sidecar.dead()) == (2, [])
