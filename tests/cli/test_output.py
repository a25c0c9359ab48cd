"""`sidecar run output` and `sidecar work --output`"""

import json
import shlex
import sys

import aiohttp
from aiohttp import web
from aiohttp.test_utils import TestServer

from tests.cli.running import HOSTILE
from tests.cli.test_work_proxy import start, upstream  # noqa: F401
from tests.harness.fleet import SIDECAR
from tests.harness.waiting import eventually
from tests.work.output.said import post, read, say, shown, until_read
from tests.work.runs.graphs import show, submit, take_all, task

ASKS = """import json, os, urllib.request as web
body = json.dumps({"model": "gpt", "messages": [], "stream": True}).encode()
ask = web.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, {"api-key": os.environ["OPENAI_API_KEY"]})
web.build_opener(web.ProxyHandler({})).open(ask).read()
print("the result")"""


async def test_a_run_is_followed_as_text_and_read_later_without_what_was_reset(cli, sidecar):
    await sidecar.subscribe(backoff={"initial": 0.01})
    await submit(sidecar, {"a": task(), "b": task()})
    taken = await take_all(sidecar, 2)
    await say(sidecar, taken["a"], "half a tho")
    following = await cli.start("run", "output", "r")
    await following.says("half a tho")
    await sidecar.nack(taken["a"])
    again = await sidecar.take()
    (await post(sidecar, again, b'[{"text": "whole\\r\\n\\tline"}, {"data": {"n": 1E2}}]')).ok()
    await sidecar.ack(again)
    await say(sidecar, taken["b"], HOSTILE)
    await sidecar.nack(taken["b"], outcome="dead")
    await following.exits(1)

    of_a = 'whole\n\tline\n{"n": 1E2}\n'
    assert following.out == f"half a tho\n{of_a}[bold red]x[/] \\x1b[2J\\x9b\n"
    void = "[a: attempt 1 is void, and its work is tried again]"
    assert following.err.splitlines() == ["[a]", void, "[b]", "Error: Run r has failed."]

    (await sidecar.post("/v1/runs/r/retry")).ok()
    await sidecar.ack(await sidecar.take())
    assert (await cli.run("run", "output", "r", "--task", "a")).out == of_a
    lines = (await cli.run("run", "output", "r", "--json")).out.splitlines()
    assert list(map(json.loads, lines)) == await read(sidecar)
    assert "no task" in await cli.fails("run", "output", "r", "--task", "c")


async def test_stdout_is_said_as_it_is_printed_and_is_still_the_result(cli, sidecar, tmp_path):
    await sidecar.subscribe()
    await submit(sidecar, {"a": task()})
    # The first write ends in the middle of a character, and the last is many requests' worth.
    script = f"printf 'caf\\303'; until [ -e {tmp_path}/go ]; do sleep 0.05; done; printf '\\251 '; seq 30000"
    worker = await cli.start("work", "work", "--output", "--", "sh", "-c", script)
    await until_read(sidecar, ["a running", "caf"])
    (tmp_path / "go").touch()

    text = "café " + "".join(f"{number}\n" for number in range(1, 30001))
    assert (await show(sidecar, wait=30))["tasks"]["a"]["result"] == text
    await until_read(sidecar, ["a running", text, "a done", "end done"])

    await sidecar.publish(id="runless")
    await worker.says("runless (attempt 1) acked")
    assert worker.err.count("its stdout is not said as output") == 1
    assert "--ack" in await cli.fails("work", "work", "--output", "--ack", "--", "cat")


async def test_what_a_command_prints_again_after_a_suspension_is_said_once(cli, sidecar, tmp_path):
    await sidecar.subscribe()
    await submit(sidecar, {"same": task(), "other": task()})
    # The pause is a step that waits for the test. Only `same` begins as it did before.
    script = f"""grep -q '"task":"other"' && [ -e {tmp_path}/later ] && printf Hi || printf 'Hello, '
        {shlex.join(map(str, SIDECAR))} step pause --event go >/dev/null || exit
        printf world"""
    worker = await cli.start("work", "work", "--output", "--", "sh", "-c", script)
    await eventually(lambda: worker.err.count("suspended until") == 2, 30)
    (tmp_path / "later").touch()
    await sidecar.publish(type="go")

    assert (await show(sidecar, wait=30))["tasks"]["same"]["result"] == "Hello, world"
    assert shown(await read(sidecar)) == {"same": "Hello, world", "other": "Hello, Hiworld"}


async def test_stdout_is_said_again_if_its_claim_is_replaced_before_the_ack(bare_cli, sidecar):
    await sidecar.subscribe(ack_timeout=8, backoff={"initial": 0.01})
    await submit(sidecar, {"a": task()})
    spoke = []

    async def relay(request):
        """The first delivery can neither be extended nor acked, as if its sidecar were away."""
        delivery, _, verb = request.path.rpartition("/")
        spoke.extend([delivery] * (verb == "output"))
        if delivery in spoke[:1] and verb in ("extend", "ack"):
            return web.Response(status=502)
        async with http.request(request.method, sidecar.url + request.path_qs, data=await request.read()) as reply:
            return web.Response(status=reply.status, body=await reply.read())

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", relay)
    async with aiohttp.ClientSession() as http, TestServer(app) as server:
        options, url = ["--output", "--concurrency", "2"], f"http://127.0.0.1:{server.port}"
        worker = await bare_cli.start("work", "work", *options, "--", "printf", "whole", SIDECAR_URL=url)
        await worker.says("acked")
        await worker.stop()
    await until_read(sidecar, ["a running", "whole", "a reset", "a running", "whole", "a done", "end done"])


async def test_with_a_proxy_the_models_text_is_said_and_stdout_is_not(start, bare_cli):  # noqa: F811
    sidecar = await start(api_token="a-token-that-is-long-enough")
    await submit(sidecar, {"a": task()})
    ask = shlex.join([sys.executable, "-S", "-c", ASKS])
    script = f"{ask}; {shlex.join(map(str, SIDECAR))} step tool -- {ask}"
    await bare_cli.start("work", "work", "--proxy", "openai", "--output", "--", "sh", "-c", script)

    assert (await show(sidecar, wait=30))["tasks"]["a"]["result"] == "the result\n" * 2
    assert shown(await read(sidecar)) == {"a": "hello" * 2}
