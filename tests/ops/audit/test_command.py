"""sidecar audit"""

import json

import pytest
from click.testing import CliRunner

from sidecar.cli import main
from tests.cli.running import HOSTILE
from tests.ops.audit.trails import add_block, chain, start_on


async def test_records_are_shown_and_exported_across_pages(fleet, bare_cli, tmp_path):
    blocks = [[{"agent": "a", "run": f"r{at}", "note": HOSTILE}] * 300 for at in range(4)]
    bare_cli.variables["SIDECAR_URL"] = (await start_on(fleet, chain(blocks))).url

    shown = await bare_cli.run("audit", "--run", "r1", "--limit", 2)
    assert [line.split()[0] for line in shown.out.splitlines()] == ["SEQ", "301", "302"]
    assert r"\x1b[2J" in shown.out
    assert "--after 302" in shown.err
    page = (await bare_cli.run("audit", "--json", "show", "--after", 100, "--limit", 600)).json
    assert (len(page["records"]), page["cursor"]) == (600, "700")

    await bare_cli.run("audit", "export", tmp_path / "trail.jsonl")
    lines = (tmp_path / "trail.jsonl").read_text().splitlines()
    assert [json.loads(line)["seq"] for line in lines] == list(range(1, 1201))
    assert (await bare_cli.run("audit", "export", "--run", "r3")).out.splitlines() == lines[900:]
    assert "Cannot write" in await bare_cli.fails("audit", "export", tmp_path / "no" / "folder")


@pytest.mark.durability("redis")  # the trail starts empty
async def test_verify_prints_the_head_and_fails_on_a_bad_block(fleet, sidecar, cli):
    await add_block(fleet, sidecar, "a")
    head = (await cli.run("audit", "verify", "--json")).json["head"]
    assert f"Head: {head}" in (await cli.run("audit", "verify", "--head", head)).out

    async with fleet.jetstream() as jetstream:
        await jetstream.publish(fleet.namespace.subject("audit"), b"junk")
    failed = await cli.run("audit", "verify", code=1)
    assert "corrupt: Block 2" in failed.out
    assert "1 problem" in failed.err


@pytest.mark.parametrize("name", ["show", "export", "verify"])
def test_every_subcommand_has_an_example(name):
    assert f"sidecar audit {name}" in CliRunner().invoke(main, ["audit", name, "--help"]).output.partition("Example")[2]
