"""Shorthands for tests of recorded calls."""

from aiohttp import web

from tests.harness.faults import stream_state
from tests.harness.waiting import eventually

_CHAT = "proxy/openai/v1/chat/completions"


def path(delivery, rest=_CHAT):
    return f"/v1/deliveries/{delivery['id']}/{rest}"


def count_calls(upstream):
    """Have each answer say which call of all it was."""

    async def handler(request):
        return web.json_response({"n": len(upstream.seen)})

    upstream.handler = handler


async def ask(sidecar, delivery, text, rest=_CHAT, **options):
    """The number of the call that made the answer; negative if it was replayed."""
    reply = await sidecar.post(path(delivery, rest), {"model": "m", "input": text}, **options)
    return reply.ok()["n"] * (-1 if reply.headers.get("Sidecar-Replayed") == "true" else 1)


async def ask_all(sidecar, delivery, *texts):
    return [await ask(sidecar, delivery, text) for text in texts]


async def until_no_blobs(fleet, step="61s"):
    async def are_gone():
        await fleet.advance(step)
        return (await stream_state(fleet, "blobs")).messages == 0

    await eventually(are_gone, interval=0.1)
