"""Follows the space that acks write to, by stream and by long poll in turn, always from where it left off."""

import asyncio
import random
import time
from contextlib import aclosing
from typing import Any

from chaos.api import Api
from chaos.workload import SPACE

PATH = f"/v1/watch/{SPACE}?values=false"


async def watch(api: Api, chance: random.Random) -> None:
    revision = (await api.get(f"/v1/spaces/{SPACE}"))["revision"]
    api.recorder.note("watching", revision=revision)
    cursor, ways = str(revision), [_stream, _poll]
    chance.shuffle(ways)
    while True:
        for way in ways:
            cursor = await way(api, cursor, time.monotonic() + chance.uniform(1, 3))


async def _stream(api: Api, cursor: str, until: float) -> str:
    async with aclosing(api.stream(PATH, cursor)) as stream:
        async for messages in stream:
            for message in messages:
                if message.event == "snapshot":
                    api.recorder.note("history_gone", after=cursor)
                cursor = message.id or cursor
            _note(api, "stream", [message.data for message in messages if message.event == "change"])
            if time.monotonic() > until:
                break
            await asyncio.sleep(0.1)
    return cursor


async def _poll(api: Api, cursor: str, until: float) -> str:
    while time.monotonic() < until:
        path = f"{PATH}&after={cursor}&wait=1&limit=500"
        reply = await api.call("watch", path, method="GET", keep=lambda _: None)
        if not reply.ok:
            api.recorder.note("history_gone", after=cursor)
            return str((await api.get(f"/v1/spaces/{SPACE}"))["revision"])
        _note(api, "poll", reply.body["changes"])
        cursor = reply.body["cursor"]
        await asyncio.sleep(0.2)
    return cursor


def _note(api: Api, way: str, changes: list[dict[str, Any]]) -> None:
    if changes:
        items = [(change["revision"], int(*change["patch"]["incr"])) for change in changes]
        api.recorder.note("changed", way=way, items=items)
