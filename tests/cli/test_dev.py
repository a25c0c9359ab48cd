import json
import re
import time
from urllib.parse import urlsplit

import psutil

from sidecar.core.formats.times import parse_time
from tests.cli.running import has_ended
from tests.harness.waiting import eventually


async def start_dev(cli):
    dev = await cli.start("dev")
    await dev.says("The API is at", timeout=60)
    url = re.search(r"The API is at (\S+)", dev.err)[1]
    await cli.run("health", "--wait", "30", "--url", url)
    return dev, url


async def test_a_second_dev_joins_the_first_on_another_port(bare_cli, binaries, tmp_path):
    first, first_url = await start_dev(bare_cli)
    second, second_url = await start_dev(bare_cli)
    assert {urlsplit(first_url).port, urlsplit(second_url).port} < set(range(7400, 7500))
    assert first_url != second_url

    await bare_cli.run("publish", "hello", "--url", first_url)
    assert "the servers of `sidecar dev`" in (await bare_cli.run("doctor")).out
    await first.stop()
    assert (await bare_cli.run("tail", "--no-follow", "--json", "--url", second_url)).json["agent"] == "dev"
    keeper = psutil.Process(int((tmp_path / "data" / "keeper.lock").read_text()))
    servers = keeper.children()
    await second.stop()
    assert len(servers) == 2
    assert all(map(has_ended, servers))
    assert "must be set" in (await bare_cli.run("doctor", code=1)).out

    for dev in (first, second):
        assert dev.err.count(str(tmp_path / "data")) == 1
        assert {json.loads(line)["agent"] for line in dev.err.splitlines() if line.startswith("{")} == {"dev"}


async def test_only_dev_moves_a_clock_and_only_that_of_its_own_servers(cli, fleet):
    assert "Only `sidecar dev` can" in await cli.fails("advance", "3d")

    cli.variables |= fleet.variables("dev")  # which name the fleet's servers and namespace
    dev, url = await start_dev(cli)
    moved = (await cli.run("advance", "3d", "--url", url)).out.strip()
    await dev.stop()

    assert [round((it - time.time()) / 86400) for it in (parse_time(moved), await fleet.now())] == [3, 0]


async def test_a_folder_from_before_the_journal_migrates_unless_redis_is_asked_for(bare_cli, binaries):
    bare_cli.variables["SIDECAR_DURABILITY"] = "redis"
    dev, url = await start_dev(bare_cli)
    await bare_cli.run("state", "put", "s", "key", "17", "--url", url)
    await bare_cli.run("publish", "hello", "--url", url)
    view = (await bare_cli.run("durability", "--json", "--url", url)).json
    assert (view["durability"], view["format"]) == ("redis", 1)
    await dev.stop()

    del bare_cli.variables["SIDECAR_DURABILITY"]
    dev, url = await start_dev(bare_cli)

    async def has_migrated():
        return (await bare_cli.run("durability", "--json", "--url", url)).json["durability"] == "journal"

    await eventually(has_migrated, 30)
    assert "17" in (await bare_cli.run("state", "get", "s", "key", "--url", url)).out
    await dev.stop()

    dev, url = await start_dev(bare_cli)
    await dev.stop()
    assert "rebuilt" not in dev.err
