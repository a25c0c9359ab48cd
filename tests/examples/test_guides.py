"""The README's example, the tutorial and the guide to testing, each run from its page's own text."""

import asyncio
import json
import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pytest
from aiohttp import web

from sidecar.cli.local.servers import free_port
from tests.examples.readme import ROOT
from tests.harness.fleet import clean_environment
from tests.harness.waiting import eventually

pytestmark = [pytest.mark.tools, pytest.mark.timeout(400)]


class Block(NamedTuple):
    language: str
    code: str
    file: str | None  # the last one that the page has named
    shows: str | None  # the `text` block that follows it


def blocks(page):
    found, file = [], None
    for prose, language, code in re.findall(r"(?s)(.*?)```(\w+)\n(.*?)```", (ROOT / page).read_text()):
        file = [file, *re.findall(r"`(\w+\.(?:py|json|sh))`", prose)][-1]
        if language == "text":
            found[-1:] = [it._replace(shows=code) for it in found[-1:]]
        else:
            found.append(Block(language, code, file, None))
    return found


class Reader:
    """Has an empty folder, one terminal for the sidecar and one for the rest."""

    def __init__(self, folder):
        self.folder = folder
        self._address = f"127.0.0.1:{free_port()}"
        self._shells = []
        self._shell = self._open()
        self._count = 0

    def _open(self):
        variables = {"SIDECAR_LISTEN": self._address, "SIDECAR_DATA_DIR": str(self.folder / "data"), "no_proxy": "*"}
        variables |= {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "TMPDIR": str(self.folder)}
        variables |= {"PYTHONPATH": str(ROOT), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        options = {"cwd": self.folder, "env": clean_environment(**variables), "start_new_session": True}
        self._shells.append(subprocess.Popen(["bash", "-eo", "pipefail"], stdin=subprocess.PIPE, text=True, **options))
        return self._shells[-1]

    def _read(self, name):
        return path.read_text() if (path := self.folder / name).exists() else ""

    async def _until(self, shell, condition):
        def check():
            assert shell.poll() is None, {path.name: path.read_text() for path in self.folder.glob("*.log")}
            return condition()

        await eventually(check, 150)

    async def start_sidecar(self, code):
        self._dev = self._open()
        (self.folder / "dev.log").write_text("")
        # The trap keeps the shell until the sidecar has ended.
        print(f"trap : TERM; {{ {code} }} >dev.log 2>&1; exit", file=self._dev.stdin, flush=True)
        await self._until(self._dev, lambda: "The API is at" in self._read("dev.log"))
        await self.type("sidecar health --wait 60\n")

    async def stop_sidecar(self):
        await self._end(self._dev)

    async def type(self, code, shows=None):
        """What commands in the background print comes first in `shows`."""
        self._count += 1
        name = f"step-{self._count}"
        code = re.sub(
            r"(?m)^(?=.* &$)", f">>{name}-background.log 2>&1 ", code.replace("localhost:7400", self._address)
        )
        print(f"{{ {code} }} </dev/null >{name}.log 2>&1; : >{name}.done", file=self._shell.stdin, flush=True)
        await self._until(self._shell, (self.folder / f"{name}.done").exists)
        printed = self._read(f"{name}.log")
        if shows is not None:
            assert shows.endswith(printed)
            await self._until(self._shell, lambda: (self._read(f"{name}-background.log") + printed).endswith(shows))
        return printed

    async def follow(self, page_blocks):
        for block in page_blocks:
            if block.language != "sh":
                with (self.folder / block.file).open("a") as file:
                    file.write(block.code.replace("localhost:7400", self._address))
            elif "sidecar dev" in block.code:
                await self.start_sidecar(block.code)
            else:
                printed = await self.type(block.code, block.shows)
        return printed

    async def _end(self, shell):
        os.killpg(shell.pid, signal.SIGTERM)
        await asyncio.to_thread(shell.communicate)

    async def close(self):
        for shell in self._shells:
            if not shell.stdin.closed:
                with suppress(ProcessLookupError):
                    await self._end(shell)


@pytest.fixture
async def reader(tmp_path, binaries):
    reader = Reader(tmp_path)
    yield reader
    await reader.close()


async def test_the_readmes_agent_is_killed_and_pays_for_no_call_twice(reader):
    dev, agent = [it for it in blocks("README.md") if re.search(r"sidecar dev --stand-in|agent\.sh", it.code)]
    await reader.start_sidecar(dev.code.replace(".venv/bin/", ""))

    *stream, summary = (await reader.type(agent.code.replace(".venv/bin/", ""))).splitlines()

    assert f"{summary}\n" == agent.shows
    items = [json.loads(line.removeprefix("data:")) for line in stream if line.startswith("data:")]
    assert "Point 3 about Improve" in "".join(item.get("text", "") for item in items)
    assert items[-1]["kind"] == "end"
    assert len(json.loads(await reader.type("curl -s localhost:7400/v1/proxy/openai/calls\n"))["calls"]) == 2


async def test_the_tutorial_shows_what_it_says_and_then_takes_a_real_provider(reader, aiohttp_server):
    install, *steps, real = blocks("docs/tutorial.md")
    assert "pip install" in install.code  # tests/test_packaging.py installs

    await reader.follow(steps)

    served = json.loads(await reader.type("curl -s $API/proxy/openai/calls\n"))["calls"]
    assert len({call["prompt"] for call in served}) == len(served) == 8
    assert (reader.folder / "sent.txt").read_text().endswith(served[-1]["reply"])

    async def provider(request):
        said = f"{request.headers['Authorization']} for {(await request.json())['model']}"
        chunk = json.dumps({"choices": [{"index": 0, "delta": {"content": said}}]})
        return web.Response(text=f"data: {chunk}\n\ndata: [DONE]\n\n", content_type="text/event-stream")

    app = web.Application()
    app.router.add_post("/v1/chat/completions", provider)
    url = f"http://127.0.0.1:{(await aiohttp_server(app, host='127.0.0.1')).port}"
    assert real.code.count('"YOUR-KEY"') == 1
    await reader.stop_sidecar()
    await reader.start_sidecar(real.code.replace('"YOUR-KEY"', f'"a-key", "base_url": "{url}"'))

    run = json.dumps({"max_cost": 0.05, "tasks": {"first": {"to": "researcher", "data": "Why?"}}})
    await reader.type(
        f"""curl -s "$API/runs?wait=120" -d '{run}' | jq -r .tasks.first.result\n""", "Bearer a-key for gpt-4.1\n"
    )
    await reader.type("kill $(jobs -p); wait\n")


async def test_the_testing_guides_tests_pass(reader):
    assert "2 passed" in await reader.follow(blocks("docs/guides/testing.md"))
