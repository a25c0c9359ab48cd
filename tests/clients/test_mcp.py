"""MCP's official SDKs and its conformance suite. The SDKs follow examples/mcp."""

import asyncio
import json
import os
import re
import shlex
import sys
from pathlib import Path

import pytest

from sidecar.work.mcp.catalog import TOOLS
from tests.cli.running import Cli
from tests.clients.programs import FOLDER, NODE, report_of, run

pytestmark = pytest.mark.tools

EXAMPLE = FOLDER.parents[1] / "examples" / "mcp"
SUITE = FOLDER / "node_modules" / "@modelcontextprotocol" / "conformance" / "dist" / "index.js"
REVISIONS = {"old": "2025-11-25", "new": "2026-07-28"}
TOKEN = "a-long-enough-token"
# Says the path that it is given, and ends only once the client has heard that and made the file.
SPEAKER = """data=$(jq .event.data)
curl -sf -o /dev/null -d "$data" -H "Authorization: Bearer $SIDECAR_API_TOKEN" \\
    "$SIDECAR_URL/v1/deliveries/$SIDECAR_DELIVERY/output"
path=$(echo "$data" | jq -r .text)
until rm "$path" 2>/dev/null; do sleep 0.05; done
printf heard"""

# The suite's other scenarios call fixture tools by name, or test optional parts that are left out.
SCENARIOS = {
    "old": ["server-initialize", "ping", "tools-list", "dns-rebinding-protection"],
    "new": [
        "server-stateless",
        "tools-list",
        "caching",
        "http-header-validation",
        "dns-rebinding-protection",
        "server-sse-multiple-streams",
    ],
}
# The same holds for these checks within them.
NOT_APPLICABLE = {
    "old": set(),
    "new": {
        "sep-2575-server-rejects-undeclared-capability",
        "sep-2575-missing-capability-http-400",
        "sep-2575-http-server-no-independent-requests-on-stream",
        "sep-2575-server-no-log-without-loglevel",
        "sep-2549-prompts-list-caching-hints",
        "sep-2549-resources-list-caching-hints",
        "sep-2549-resources-templates-list-caching-hints",
    },
}


async def test_to_the_sdks_a_command_is_a_tool_in_both_eras_over_http_and_stdio(fleet, tmp_path):
    sidecar = await fleet.start(config=EXAMPLE / "sidecar.toml", api_token=TOKEN)
    await sidecar.subscribe("speaker", [], description="Speaks.")
    variables = {"SIDECAR_URL": sidecar.url, "SIDECAR_API_TOKEN": TOKEN}
    settings = json.loads((EXAMPLE / "desktop.json").read_text())["mcpServers"]["fleet"]
    settings["env"] |= variables
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    (worker,) = re.findall(r"(?m)^sidecar (work .*)", (EXAMPLE / "README.md").read_text())
    cli = Cli(tmp_path)
    try:
        await cli.start(*shlex.split(worker), **variables)
        await cli.start("work", "speaker", "--concurrency", 2, "--", "sh", "-ec", SPEAKER, **variables)
        scripts = ("mcp_client.py", "mcp_client.mjs")
        reports = await asyncio.gather(
            *(report_of(it, json.dumps(settings), tmp_path / it, PATH=path) for it in scripts)
        )
    finally:
        await cli.close()

    for report in reports:
        assert list(report) == ["http old", "stdio old", "http new", "stdio new"]
        for way, seen in report.items():
            assert "at '/text'" in seen.pop("misfit"), way
            tools = [*TOOLS, "ask_counter", "ask_speaker"]
            assert seen == {
                "revision": REVISIONS[way[-3:]],
                "tools": tools,
                "results": [3, "heard"],
                "unknown": -32602,
            }


@pytest.mark.parametrize("era", REVISIONS)
async def test_the_conformance_suites_scenarios_that_apply_pass(fleet, tmp_path, era):
    sidecar = await fleet.start(config=EXAMPLE / "sidecar.toml")
    options = ["--url", f"{sidecar.url}/mcp", "--spec-version", REVISIONS[era], "--suite", "all"]
    _, output, errors = await run(NODE, SUITE, "server", *options, "--output-dir", tmp_path)

    failed = {}
    for scenario in SCENARIOS[era]:
        files = list(tmp_path.glob(f"server-{scenario}-2*/checks.json"))
        assert len(files) == 1, output + errors
        checks = json.loads(files[0].read_text())
        assert any(it["status"] == "SUCCESS" for it in checks), checks
        failed |= {it["id"]: it.get("errorMessage") for it in checks if it["status"] in ("FAILURE", "WARNING")}
    assert failed.keys() == NOT_APPLICABLE[era], json.dumps(failed, indent=1)
