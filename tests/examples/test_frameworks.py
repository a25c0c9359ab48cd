"""The commands and lines in examples/frameworks/README.md. `make frameworks` installs what they need."""

import json
import re
import shlex

import psutil
import pytest

from tests.examples.readme import ROOT, commands

pytestmark = pytest.mark.tools

FOLDER = ROOT / "examples" / "frameworks"
README = FOLDER / "README.md"
(STAND_IN, DEV, WORK, SUBMIT), (WORKER,), (TOOL_STEP,) = commands(README)
AGENTS = dict(re.findall(r"^\| \[(.+)\]\S+ \| `(.+)` \|", README.read_text(), re.MULTILINE))
LINES = dict(re.findall(r"^\| ([\w -]+) \| `(.+)` \|$", README.read_text(), re.MULTILINE))
RUN = json.loads((FOLDER / "run.json").read_text())
BOOK = "The quick brown fox jumps over the lazy dog"
TOKEN = "a-token-that-is-long-enough"
ALL_CALLS = list(range(1, 11))


class Rig:
    def __init__(self, fleet, terminal):
        self._fleet, self._terminal = fleet, terminal

    async def start(self, stand_in=STAND_IN):
        self.stand_in = self._terminal(f"{stand_in} --port 0")
        url = (await self.stand_in.until(lambda: re.search(r"is at (\S+)\n", self.stand_in.output)))[1]
        config = ROOT / re.match(r"SIDECAR_CONFIG=(\S+)", DEV)[1]
        self.sidecar = await self._fleet.start(config=config, providers__openai__base_url=url, api_token=TOKEN)

    def type(self, line, **variables):
        usual = {"SIDECAR_URL": self.sidecar.url, "SIDECAR_API_TOKEN": TOKEN, "MODEL": "", "no_proxy": "*"}
        usual |= {"LANGSMITH_TRACING_V2": "false", "OPENAI_AGENTS_DISABLE_TRACING": "1"}
        usual["PYTHONDONTWRITEBYTECODE"] = ""  # or each start would compile its framework again
        return self._terminal(line, **usual | variables)

    def served(self):
        """The numbers of the calls that the stand-in has answered to the end."""
        return [int(it) for it in re.findall(r"call (\d+) of 10: \S+(?:, streamed)?\n", self.stand_in.output)]

    async def submit(self, run):
        (await self.sidecar.post("/v1/runs", {**RUN, "id": run})).ok()

    async def kill_at_call_7(self, command):
        await command.until(lambda: "hanging halfway" in self.stand_in.output or "nacked" in command.output)
        assert self.served() == ALL_CALLS[:6], command.output
        process = psutil.Process(command.process.pid)
        (agent,) = [it for it in [process, *process.children(recursive=True)] if is_agent(it)]
        agent.kill()

    async def answer(self, run):
        """Of a run whose second attempt replayed six calls, and sent the rest."""
        task = (await self.sidecar.get(f"/v1/runs/{run}", wait=120)).ok()["tasks"]["answer"]
        assert (task["state"], task["attempt"]) == ("done", 2), task
        assert self.served() == ALL_CALLS
        assert self.stand_in.output.count("hanging halfway") == 1
        calls = (await self.sidecar.get(f"/v1/runs/{run}/tasks/answer/steps")).ok()["calls"]
        assert [(it["attempt"], it["replays"]) for it in calls] == [(1, 1)] * 6 + [(2, 0)] * 4
        return task["result"].strip()


def is_agent(process):
    arguments = process.cmdline()
    return len(arguments) == 2 and arguments[1].startswith("examples/frameworks/")


@pytest.fixture
def rig(fleet, terminal):
    return Rig(fleet, terminal)


@pytest.mark.parametrize("framework", ["openai-agents", "pydantic-ai", "LangGraph", "Vercel AI SDK"])
async def test_an_unchanged_agent_that_is_killed_at_call_7_is_served_no_call_twice(rig, framework):
    assert "sidecar" not in (ROOT / AGENTS[framework].split()[-1]).read_text().lower()
    await rig.start()
    worker = rig.type(WORK, AGENT=AGENTS[framework])
    await rig.submit("book")

    await rig.kill_at_call_7(worker)

    assert await rig.answer("book") == BOOK


async def test_a_tool_that_is_a_step_runs_once_and_keeps_the_later_calls_equal(rig):
    await rig.start()
    worker = rig.type(WORK, AGENT=shlex.split(TOOL_STEP)[0].partition("=")[2])
    submitted = rig.type(f"{SUBMIT} --id orders")

    await rig.kill_at_call_7(worker)

    receipts = (await rig.answer("orders")).split()
    orders = re.findall(r"ordered page (\d): receipt (\w+)\n", worker.output)
    assert orders == list(zip("123456789", receipts, strict=True))
    assert receipts[-1] in await submitted.ends()


async def test_a_long_lived_worker_resumes_and_keeps_its_deliveries_apart(rig, fleet):
    await rig.start()
    line = WORKER.replace("http://127.0.0.1:7400", rig.sidecar.url).replace("=unused", f"={TOKEN}")
    await rig.submit("first")
    await rig.kill_at_call_7(rig.type(line))

    await fleet.advance("31s")
    worker = rig.type(line)
    assert await rig.answer("first") == BOOK

    await rig.submit("second")
    await worker.until(lambda: rig.served() == ALL_CALLS + ALL_CALLS[:6])


async def test_each_frameworks_line_puts_its_calls_under_the_delivery(rig):
    await rig.start(STAND_IN.partition(" --hang")[0])
    headers = {}
    for number, framework in enumerate(AGENTS):
        await rig.submit(f"run-{number}")
        delivery = await rig.sidecar.take("reader")
        (await rig.sidecar.settle("extend", delivery, {"ttl": "10m"})).ok()
        headers[framework] = json.dumps({"Sidecar-Delivery": delivery["id"]})

    python = ["question = 'What does it say?'", "from agents import ModelSettings, RunConfig"]
    for framework in ("openai-agents", "pydantic-ai", "LangGraph"):
        module = AGENTS[framework].rpartition("/")[2].removesuffix(".py")
        python += [f"from {module} import *", f"headers = {headers[framework]}", LINES[framework]]
    assert LINES["Vercel AI SDK"].startswith("streamText({ headers,")
    script = (FOLDER / "vercel_agent.mjs").read_text().replace("await text(process.stdin)", "'What does it say?'")
    script = script.replace("streamText({", f"streamText({{ headers: {headers['Vercel AI SDK']},")

    variables = {"OPENAI_BASE_URL": f"{rig.sidecar.url}/v1/proxy/openai/v1", "OPENAI_API_KEY": TOKEN}
    for program, source in (
        (f"{ROOT}/.venv/frameworks/bin/python -c", "\n".join(python)),
        ("node --input-type=module -e", script),
    ):
        await rig.type(f"""sh -c 'cd examples/frameworks && {program} "$SOURCE"'""", SOURCE=source, **variables).ends()

    for number in range(len(AGENTS)):
        calls = (await rig.sidecar.get(f"/v1/runs/run-{number}/tasks/answer/steps")).ok()["calls"]
        assert [it["state"] for it in calls] == ["recorded"] * 10
