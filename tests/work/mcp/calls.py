"""MCP by plain HTTP."""

import json

NEW = "2026-07-28"
META = {"io.modelcontextprotocol/protocolVersion": NEW, "io.modelcontextprotocol/clientCapabilities": {}}
SCHEMA = {
    "type": "object",
    "properties": {"topic": {"type": "string"}, "words": {"type": "integer", "maximum": 1000}},
    "required": ["topic"],
}


def request(method, id=1, **params):
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": params}


def tool_call(tool, arguments, id=1, **meta):
    return request("tools/call", id, name=tool, arguments=arguments, _meta=meta)


async def listed(sidecar, **params):
    return (await sidecar.post("/mcp", request("tools/list", **params))).ok()["result"]


async def tool_names(sidecar):
    return [it["name"] for it in (await listed(sidecar))["tools"]]


def outcome(reply, is_error=False):
    """The structured result, which the text must repeat."""
    result = reply["result"]
    assert result["isError"] == is_error, result
    assert json.loads(result["content"][0]["text"]) == result["structuredContent"]
    return result["structuredContent"]


async def call(sidecar, tool, /, headers=None, is_error=False, **arguments):
    return outcome((await sidecar.post("/mcp", tool_call(tool, arguments), headers=headers)).ok(), is_error)


async def refused(sidecar, tool, /, **arguments):
    return await call(sidecar, tool, is_error=True, **arguments)


async def follow(sidecar, next):
    return await call(sidecar, next["tool"], **next["arguments"])
