import asyncio
import json
from asyncio.subprocess import PIPE

from tests.harness.waiting import eventually
from tests.work.mcp.calls import META, outcome, request, tool_call


class Stdio:
    @classmethod
    async def start(cls, cli, **variables):
        it = cls()
        it.command = await cli.start("mcp", stdin=PIPE, stdout=PIPE, **variables)
        return it

    def send(self, message):
        self.command.process.stdin.write(
            message if isinstance(message, bytes) else json.dumps(message).encode() + b"\r\n"
        )

    async def read(self):
        return json.loads(await asyncio.wait_for(self.command.process.stdout.readline(), 40))

    async def reply(self):
        """Passes over notifications of progress, which also come by the clock."""
        while "method" in (message := await self.read()):
            pass
        return message

    async def end(self):
        """Close its input, and return what it still wrote."""
        self.command.process.stdin.close()
        rest = await self.command.process.stdout.read()
        await self.command.exits()
        return [json.loads(line) for line in rest.splitlines()]


async def test_calls_run_side_by_side_and_bad_lines_and_cancels_disturb_no_other(cli, sidecar):
    async def waiting(count):
        return (await sidecar.get("/v1/leases/l")).ok()["waiting"] == count

    await sidecar.subscribe("writer", description="Writes.")
    (await sidecar.post("/v1/leases/l", {"ttl": "1h"})).ok()
    mcp = await Stdio.start(cli)
    mcp.send(tool_call("ask_writer", {"text": "Tides"}, "ask", **META))
    mcp.send(tool_call("acquire_lease", {"name": "l", "wait": 50}, 7))
    delivery = await sidecar.take("writer", wait=40)
    await eventually(lambda: waiting(1))

    for line, code in ((b"\n\n{nonsense\n", -32700), (b"x" * 17 * 2**20 + b"\n", -32600)):
        mcp.send(line)
        assert (await mcp.read())["error"]["code"] == code
    mcp.send(request("tools/call", 8, name="é\n", _meta=META))
    assert "no tool" in (await mcp.read())["error"]["message"]
    mcp.send({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 7}})
    await eventually(lambda: waiting(0))

    ending = asyncio.create_task(mcp.end())
    (await sidecar.settle("ack", delivery, b'{"result": [\n1]}')).ok()
    (reply,) = await ending
    assert (reply["id"], outcome(reply)["result"], mcp.command.err) == ("ask", [1], "")


async def test_a_call_outlasts_a_killed_sidecar_and_takes_effect_once(fleet, other, bare_cli):
    token = "a-long-enough-token"
    sidecar = await fleet.spawn(api_token=token)
    await other.subscribe("writer", description="Writes.")
    wrong = await bare_cli.run("mcp", "--url", sidecar.url, input=json.dumps(request("ping")))
    assert "SIDECAR_API_TOKEN" in wrong.json["error"]["message"]

    mcp = await Stdio.start(bare_cli, SIDECAR_URL=sidecar.url, SIDECAR_API_TOKEN=token)
    mcp.send(tool_call("ask_writer", {"text": "Tides"}, progressToken="p"))
    delivery = await other.take("writer", wait=40)
    (await other.settle("output", delivery, {"text": "The tide"})).ok()
    while (await mcp.read())["params"]["message"] != "The tide":
        pass
    sidecar.kill()
    mcp.send(request("ping", 2))
    assert "Cannot reach a sidecar" in (await mcp.reply())["error"]["message"]

    await other.ack(delivery, result="Written.")
    sidecar.launch()
    assert outcome(await mcp.reply()) == {"run": delivery["event"]["run"], "state": "done", "result": "Written."}
    assert (len((await other.get("/v1/runs")).ok()["runs"]), await mcp.end()) == (1, [])
