"""Uses the fleet through the official Python SDK, in both eras over HTTP and stdio. Prints what each way saw."""

import asyncio
import json
import sys
from pathlib import Path

import httpx2
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

SETTINGS, PATH = json.loads(sys.argv[1]), sys.argv[2]


async def use(server, mode):
    async def on_progress(progress, total, message):
        if message == PATH:
            Path(PATH).touch()

    async with Client(server, mode=mode) as client:
        tools = (await client.list_tools()).tools
        counted = await client.call_tool("ask_counter", {"text": "one two three"})
        spoken = await client.call_tool("ask_speaker", {"text": PATH}, progress_callback=on_progress)
        misfit = await client.call_tool("ask_counter", {"text": 1})
        try:
            unknown = await client.call_tool("ask_nobody", {})
        except MCPError as error:
            unknown = error.code
        return {
            "revision": client.protocol_version,
            "tools": [it.name for it in tools],
            "results": [counted.structured_content["result"], spoken.structured_content["result"]],
            "misfit": misfit.is_error and json.loads(misfit.content[0].text)["detail"],
            "unknown": unknown,
        }


async def main():
    variables, seen = SETTINGS["env"], {}
    headers = {"Authorization": f"Bearer {variables['SIDECAR_API_TOKEN']}"}
    async with httpx2.AsyncClient(headers=headers, timeout=60, trust_env=False) as http:
        for era, mode in (("old", "legacy"), ("new", "auto")):
            url = variables["SIDECAR_URL"] + "/mcp"
            seen[f"http {era}"] = await use(streamable_http_client(url, http_client=http), mode)
            seen[f"stdio {era}"] = await use(StdioServerParameters(**SETTINGS), mode)
    json.dump(seen, sys.stdout)


asyncio.run(main())
