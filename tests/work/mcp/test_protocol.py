import json
import random
import subprocess
import sys

from fuzz.targets import TARGETS
from sidecar.work.mcp.catalog import TOOLS
from tests.work.mcp.calls import META, NEW, call, outcome, request, tool_call

NEW_HEADERS = {"MCP-Protocol-Version": NEW, "Mcp-Method": "tools/call", "Mcp-Name": "list_agents"}


async def test_both_eras_are_served_without_a_session(sidecar):
    for wanted, given in (("2025-03-26", "2025-03-26"), ("2099-01-01", "2025-11-25")):
        reply = await sidecar.post("/mcp", request("initialize", "a", protocolVersion=wanted))
        assert (reply.json["id"], reply.json["result"]["protocolVersion"]) == ("a", given)
        assert "Mcp-Session-Id" not in reply.headers
    assert (await sidecar.post("/mcp", request("ping", 2**70))).ok() == {"jsonrpc": "2.0", "id": 2**70, "result": {}}
    for notice in ({"method": "notifications/initialized"}, {"id": 1, "result": {}}):
        reply = await sidecar.post("/mcp", {"jsonrpc": "2.0", **notice})
        assert (reply.status, reply.body) == (202, b"")
    for method in ("GET", "DELETE"):
        (await sidecar.call(method, "/mcp")).problem(405)

    headers = NEW_HEADERS | {"Mcp-Name": "=?base64?bGlzdF9hZ2VudHM=?="}
    body = b"\xef\xbb\xbf" + json.dumps(tool_call("list_agents", None, **META), indent=1).replace("\n", "\r\n").encode()
    reply = (await sidecar.post("/mcp", body, headers=headers)).ok()
    assert (reply["result"]["resultType"], outcome(reply)) == ("complete", {"agents": []})


async def test_a_bad_message_gets_its_code_and_its_cause(sidecar):
    good, other = tool_call("list_agents", {}, **META), {"io.modelcontextprotocol/protocolVersion": "2099-01-01"}
    future = NEW_HEADERS | {"MCP-Protocol-Version": "2099-01-01"}
    for body, headers, status, code, cause in [
        (b"", {}, 400, -32700, "empty"),
        (b'{"jsonrpc": "2.0", "id": 1,', {}, 400, -32700, "not valid JSON"),
        (b'{"a": "\xff"}', {}, 400, -32700, "UTF-8"),
        (b"[" * 1000 + b"]" * 1000, {}, 400, -32700, "nested"),
        ([request("ping")], {}, 400, -32600, "batch"),
        *((request("ping", id), {}, 400, -32600, "'id'") for id in (None, 1.5, True, {}, "x" * 300)),
        (request("ping") | {"jsonrpc": "1.0"}, {}, 400, -32600, "2.0"),
        (request(7), {}, 400, -32600, "method"),
        (request("ping") | {"params": []}, {}, 400, -32602, "'params'"),
        (request("prompts/list"), {}, 200, -32601, "only tools"),
        (request("tools/call"), {}, 200, -32602, "'name'"),
        (request("tools/list", cursor=3), {}, 200, -32602, "'cursor'"),
        (tool_call("get_run", "{}"), {}, 200, -32602, "'arguments'"),
        (tool_call("getrun", {}), {}, 200, -32602, "nearest known one is 'get_run'"),
        (tool_call("list_agents", {}), NEW_HEADERS, 400, -32602, "_meta"),
        (good, {}, 400, -32020, "MCP-Protocol-Version"),
        (good, NEW_HEADERS | {"Mcp-Name": "get_run"}, 400, -32020, "Mcp-Name"),
        (good, [*NEW_HEADERS.items(), ("Mcp-Name", "get_run")], 400, -32020, "once"),
        (tool_call("list_agents", {}, **META | other), future, 400, -32022, "2099-01-01"),
        (request("ping", _meta=META), NEW_HEADERS | {"Mcp-Method": "ping"}, 404, -32601, "'ping'"),
    ]:
        reply = await sidecar.post("/mcp", body, headers=headers)
        assert (reply.status, reply.json["error"]["code"]) == (status, code), body
        assert cause in reply.json["error"]["message"], body


async def test_it_is_behind_the_token_and_the_guards(fleet):
    sidecar = await fleet.start(api_token="a-long-enough-token")
    body = tool_call("publish_event", {"type": "job.a"})
    (await sidecar.post("/mcp", body, headers={"Authorization": "Bearer wrong"})).problem(401)
    (await sidecar.post("/mcp", body, headers={"Origin": "http://page.example"})).problem(403)
    (await sidecar.post("/mcp", b" " * (16 * 2**20 + 1))).problem(413)
    assert await sidecar.events() == []
    assert not (await call(sidecar, "publish_event", type="job.a"))["duplicate"]


def test_the_parser_agrees_with_its_reference_on_damaged_messages():
    target, chance = TARGETS["mcp"], random.Random(1)
    pieces = [b"", b"null", b"1e999", b"-0", b"[]", b"{}", b'"', b"\\ud800", b"\\n", b"\xff", b"=?base64?", b" ", b"."]
    for _ in range(20_000):
        data = bytearray(chance.choice(target.seeds))
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(data) + 1)
            data[at : at + chance.choice([0, 0, 1, 2, 5])] = chance.choice(pieces)
        target.check(bytes(data))


async def test_no_arguments_make_a_tool_fail_inside(sidecar):
    await sidecar.subscribe("a", description="Works.")
    chance = random.Random(2)
    values = ["a", "a", "a", "", "..", "a/b?c#d %", "\n", "é" * 200, "0.00000000/x", "0" * 32, "HUGE"]
    values += [None, True, -1, 0, 0.5, 10**30, [], [{}], {}, {"a": {"to": "a"}}]

    async def try_out(tool):
        for _ in range(40):
            names = [*tool.required, *chance.sample([*tool.arguments, "other"], chance.randint(0, 2))]
            arguments = {name: "a" if chance.random() < 0.5 else chance.choice(values) for name in names}
            body = json.dumps(tool_call(tool.name, arguments)).replace('"HUGE"', "1e999").encode()
            result = (await sidecar.post("/mcp", body, headers={"Sidecar-Wait": "0"})).ok()["result"]
            assert not result["isError"] or result["structuredContent"]["status"] < 500, body

    for tool in TOOLS.values():
        await try_out(tool)


def test_a_sidecar_does_not_import_the_adapter_as_it_starts():
    code = "import sys, sidecar.daemon; print(*sorted(it for it in sys.modules if it.startswith('sidecar.work.mcp.')))"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert loaded == ["sidecar.work.mcp.api", "sidecar.work.mcp.feature"]
