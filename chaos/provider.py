"""A stand-in provider on loopback. Its webhooks are lost, doubled and early, and its model never repeats itself."""

import asyncio
import base64
import itertools
import random
import secrets
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime
from typing import Any

import orjson
from aiohttp import web
from standardwebhooks import Webhook

from chaos.api import BROKEN, Api
from chaos.chat import BREAK_EVERY, Chat, break_off
from chaos.workload import FENCE_HEADER, MODEL, PRICED_PROVIDER, PROVIDER, TOKENS_PER_DOLLAR
from sidecar.cli.local.ports import HOST

SECRET = "whsec_" + base64.b64encode(b"the stand-in provider's key").decode()
# The ids of the webhooks that a job's end sends.
FATES = {"lost": "", "single": "a", "repeated": "aa", "doubled": "ab"}


def provider_settings(port: int) -> str:
    settings = {
        "kind": "generic",
        "base_url": f"http://{HOST}:{port}",
        "webhook_secret": SECRET,
        "status_path": "/jobs/{id}",
        "succeeded": ["succeeded"],
        "failed": ["failed"],
        "poll_share": 1,
    }
    prices = {MODEL: {"input": 0, "output": 1_000_000 / TOKENS_PER_DOLLAR}}
    priced = {"kind": "openai", "base_url": settings["base_url"], "prices": prices}
    return orjson.dumps({PROVIDER: settings, PRICED_PROVIDER: priced}).decode()


class Provider:
    def __init__(self, api: Api, ingresses: Sequence[str], chance: random.Random) -> None:
        self._api = api
        self._ingresses = ingresses
        self._chance = chance
        self._ended: dict[str, str] = {}
        self._model_calls = itertools.count(1)

    @asynccontextmanager
    async def serving(self, port: int) -> AsyncIterator[None]:
        app = web.Application()
        app.router.add_get("/jobs/{id}", self._answer_poll)
        app.router.add_post("/calls/{id}", self._answer_call)
        app.router.add_post("/model", self._answer_as_model)
        app.router.add_post("/echo", self._echo)
        app.router.add_post("/v1/chat/completions", Chat(self._api.recorder, self._chance).answer)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await runner.setup()
        try:
            await web.TCPSite(runner, HOST, port).start()
            yield
        finally:
            await runner.cleanup()

    async def run_job(self, id: str, fate: str) -> None:
        # Without a delay, the news races the registration.
        await asyncio.sleep(self._chance.choice((0, 0.3, 1)))
        self._ended[id] = self._chance.choice(("succeeded", "succeeded", "failed"))
        self._api.recorder.note("job_ended", id=id, outcome=self._ended[id], fate=fate)
        await asyncio.gather(*(self.send(f"{id}-{suffix}", self._status(id)) for suffix in FATES[fate]))

    def _status(self, id: str) -> dict[str, Any]:
        return {"id": id, "status": self._ended.get(id, "running")}

    async def _answer_poll(self, request: web.Request) -> web.Response:
        return web.json_response(self._status(request.match_info["id"]))

    async def _answer_call(self, request: web.Request) -> web.Response:
        self._api.recorder.note("proxied", id=request.match_info["id"])
        return web.json_response({"id": request.match_info["id"]})

    async def _echo(self, request: web.Request) -> web.Response:
        try:
            return web.json_response(body=await request.read())
        except ConnectionError:
            return web.Response(status=400)

    async def _answer_as_model(self, request: web.Request) -> web.StreamResponse:
        try:
            asked = await request.json()
        except ConnectionError:
            return web.Response(status=400)
        words = [orjson.dumps({"text": secrets.token_hex(8)}).decode() for _ in range(3)]
        pieces = words[:1] if asked["kind"] == "plain" else [f"data: {it}\n\n" for it in (*words, "[DONE]")]
        fence = int(request.headers[FENCE_HEADER])
        breaks = next(self._model_calls) % BREAK_EVERY == 0
        self._api.recorder.note("model_answered", **asked, fence=fence, text=None if breaks else "".join(pieces))
        if asked["kind"] == "plain":
            if breaks:
                break_off(request)
            return web.json_response(text=pieces[0])
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        with suppress(ConnectionError):
            await response.prepare(request)
            for piece in pieces[:2] if breaks else pieces:
                await asyncio.sleep(self._chance.choice((0, 0.02, 0.2)))
                await response.write(piece.encode())
        if breaks:
            break_off(request)
        return response

    async def send(self, id: str, payload: dict[str, Any]) -> bool:
        """Whether it was accepted. Once only: one that a fault swallows is one more lost webhook."""
        body, now = orjson.dumps(payload).decode(), datetime.now(UTC)
        headers = {
            "webhook-id": id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": Webhook(SECRET).sign(id, now, body),
        }
        number = self._api.recorder.begin("webhook", {"id": id})
        url = f"{self._chance.choice(self._ingresses)}/hooks/{PROVIDER}"
        try:
            async with self._api.session.post(url, data=body, headers=headers) as response:
                self._api.recorder.answer(number, response.status, await response.json())
                return response.ok
        except BROKEN:
            self._api.recorder.answer(number, None, None)
            return False
