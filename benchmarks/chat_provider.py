"""A stand-in for a provider's chat call, which answers at once. Its argument is the port."""

import asyncio
import random
import sys
from collections.abc import Iterator

import orjson
import uvloop
from aiohttp import web

from sidecar.cli.local.ports import HOST

PATH = "/v1/chat/completions"
TOKENS = 300
# A stream at a model's pace, of as many tokens as the request's `max_tokens`.
PACED_PATH, TOKENS_A_SECOND, WORD = "/paced/chat/completions", 100, "word "
LARGE_PATH, LARGE_MIB = "/v1/audio/speech", 32

_USAGE = {"prompt_tokens": 250, "completion_tokens": 50, "total_tokens": TOKENS}
REPLY = orjson.dumps({"choices": [{"message": {"content": "word " * 200}}], "usage": _USAGE})
_DELTA = b"data: %b\n\n" % orjson.dumps({"choices": [{"delta": {"content": WORD}}], "usage": None})
_END = b"data: %b\n\ndata: [DONE]\n\n" % orjson.dumps({"choices": [], "usage": _USAGE})


async def _chat(request: web.Request) -> web.StreamResponse:
    if not orjson.loads(await request.read())["stream"]:
        return web.Response(body=REPLY, content_type="application/json")
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    await response.write(_DELTA)
    # Or the proxy would find the stream complete, and pass it on as one body.
    await asyncio.sleep(0.001)
    await response.write(_DELTA * 18 + _END)
    return response


async def _paced(request: web.Request) -> web.StreamResponse:
    tokens, clock = orjson.loads(await request.read())["max_tokens"], asyncio.get_running_loop().time
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    start = clock()
    for number in range(tokens):
        await asyncio.sleep(start + number / TOKENS_A_SECOND - clock())
        await response.write(_DELTA)
    await response.write(_END)
    return response


def large_reply() -> Iterator[bytes]:
    noise = random.Random(0).randbytes(2**20 - 8)
    return (number.to_bytes(8) + noise for number in range(LARGE_MIB))


async def _large(request: web.Request) -> web.StreamResponse:
    response = web.StreamResponse(headers={"Content-Type": "audio/wav"})
    await response.prepare(request)
    for block in large_reply():
        await response.write(block)
    return response


if __name__ == "__main__":
    app = web.Application()
    app.add_routes([web.post(PATH, _chat), web.post(PACED_PATH, _paced), web.post(LARGE_PATH, _large)])
    web.run_app(app, host=HOST, port=int(sys.argv[1]), access_log=None, print=None, loop=uvloop.new_event_loop())
