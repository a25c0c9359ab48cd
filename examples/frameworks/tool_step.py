"""A pydantic-ai agent for `sidecar work`, whose tool has an effect and a new output each time. So it is a step."""

import os
import secrets
import sys
from urllib.parse import quote

import httpx
from pydantic_ai import Agent, RunContext

TOKEN = os.environ.get("SIDECAR_API_TOKEN")
steps = httpx.Client(
    base_url=f"{os.environ['SIDECAR_URL']}/v1/deliveries/{os.environ['SIDECAR_DELIVERY']}/steps",
    headers={"Authorization": f"Bearer {TOKEN}"} if TOKEN else {},
    trust_env=False,  # the sidecar is never behind http_proxy
)
agent = Agent(f"openai-responses:{os.environ.get('MODEL') or 'stand-in'}")


def step(name, function):
    """The recorded result of that name. If there is none, `function` makes it."""
    path = quote(name, safe="")
    reply = steps.get(path)
    if reply.status_code == 404:
        reply = steps.post(path, json={"result": function()})
    return reply.raise_for_status().json()["result"]


def place_order(page):
    receipt = secrets.token_hex(4)
    print(f"ordered page {page}: receipt {receipt}", file=sys.stderr)
    return receipt


@agent.tool
def order_page(context: RunContext, number: int) -> str:
    """Order a copy of a page of the book, and get its receipt. The first is 1."""
    return step(context.tool_call_id, lambda: place_order(number))


if __name__ == "__main__":
    print(agent.run_sync(sys.stdin.read()).output)
