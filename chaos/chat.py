"""A stand-in for a model that has a price. It notes what each call has cost, and breaks some off."""

import asyncio
import itertools
import random
import secrets
from contextlib import suppress

import orjson
from aiohttp import web

from chaos.history import Recorder
from chaos.workload import ESTIMATE

BREAK_EVERY = 7  # calls; not by chance, which could leave a short run with none
TOKENS = (ESTIMATE // 2, ESTIMATE - 7, ESTIMATE - 1, ESTIMATE + 20)


def break_off(request: web.Request) -> None:
    if request.transport:
        request.transport.abort()


class Chat:
    def __init__(self, recorder: Recorder, chance: random.Random) -> None:
        self._recorder = recorder
        self._chance = chance
        self._numbers = itertools.count(1)

    async def answer(self, request: web.Request) -> web.StreamResponse:
        try:
            asked = await request.json()
        except ConnectionError:
            return web.Response(status=400)
        id, tokens = f"chat-{secrets.token_hex(8)}", self._chance.choice(TOKENS)
        self._recorder.note("chat_arrived", id=id, run=asked["user"], tokens=tokens)
        words = {"id": id, "choices": [{"index": 0, "finish_reason": "stop"}]}
        usage = {"id": id, "choices": [], "usage": {"prompt_tokens": 10, "completion_tokens": tokens}}
        is_stream = asked["stream"]
        response = web.StreamResponse(
            headers={"Content-Type": "text/event-stream" if is_stream else "application/json"}
        )
        with suppress(ConnectionError):
            if is_stream:
                await response.prepare(request)
                await response.write(b"data: %b\n\n" % orjson.dumps(words))
            await asyncio.sleep(self._chance.choice((0.02, 0.1, 0.3)))
            if next(self._numbers) % BREAK_EVERY == 0:
                break_off(request)
                return response
            self._recorder.note("chat_reported", id=id)
            if not is_stream:
                return web.json_response(usage | words)
            await response.write(b"data: %b\n\ndata: [DONE]\n\n" % orjson.dumps(usage))
        return response
