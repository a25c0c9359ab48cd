"""Asks an agent by MCP and by A2A. A caller repeats its message until it has had the answer twice."""

import asyncio
from collections.abc import Callable
from typing import Any

from chaos.api import Api
from chaos.workload import A2A_TOKEN, ANSWERERS

Answer = dict[str, Any] | None  # none yet
MOST_TRIES = 40  # after which the check still sees how many tasks the message has become


async def ask_by_mcp(api: Api, number: int) -> None:
    id = f"mcp-{number}"
    params = {"name": f"ask_{ANSWERERS}", "arguments": {"text": id}}
    await _ask(api, "mcp", id, "/mcp", "tools/call", params, {"Idempotency-Key": id, "Sidecar-Wait": "1"}, _from_mcp)


async def ask_by_a2a(api: Api, number: int) -> None:
    id = f"a2a-{number}"
    message = {"messageId": id, "role": "ROLE_USER", "parts": [{"text": id}]}
    params = {"message": message, "configuration": {"returnImmediately": True}}
    headers = {"Authorization": f"Bearer {A2A_TOKEN}", "A2A-Version": "1.0"}
    await _ask(api, "a2a", id, f"/a2a/{ANSWERERS}", "SendMessage", params, headers, _from_a2a)


async def _ask(
    api: Api,
    op: str,
    id: str,
    path: str,
    method: str,
    params: dict[str, Any],
    headers: dict[str, str],
    read: Callable[[dict[str, Any]], Answer],
) -> None:
    body, answers = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}, 0
    headers = headers | {"Content-Type": "application/json"}
    for _ in range(MOST_TRIES):
        reply = await api.call(op, path, body, args={"id": id}, keep=read, headers=headers)
        answers += not reply.ok or read(reply.body) is not None
        if answers == 2:
            return
        await asyncio.sleep(0.5)


def _from_mcp(reply: dict[str, Any]) -> Answer:
    content = reply["result"]["structuredContent"] if "result" in reply else reply["error"].get("data", {})
    if content.get("state") == "running" or content.get("status") in (503, 507):
        return None
    return {"result": content["result"]} if content.get("state") == "done" else {"error": reply}


def _from_a2a(reply: dict[str, Any]) -> Answer:
    task = reply.get("result", {}).get("task")
    state = task["status"]["state"].removeprefix("TASK_STATE_") if task else None
    if state in ("SUBMITTED", "WORKING"):
        return None
    return {"result": task["artifacts"][0]["parts"][0]["data"]} if state == "COMPLETED" else {"error": reply}
