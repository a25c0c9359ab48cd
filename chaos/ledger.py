"""Writes that each leave a mark of their own, and reads of them, so that a check can tell if one has vanished."""

import asyncio
import random
import secrets
import time

from chaos.api import Api
from chaos.workload import LEDGER


def _key() -> str:
    return str(int(time.time() / 2))  # so that everyone is at the same key, and none grows long


async def write(api: Api) -> None:
    id = secrets.token_hex(4)
    await api.call(
        "enter",
        f"/v1/state/{LEDGER}/{_key()}",
        {"incr": {id: 1}},
        method="PATCH",
        args={"id": id},
        keep=lambda reply: reply["revision"],
        keyed=True,
    )


async def keep_writing(api: Api, chance: random.Random) -> None:
    while True:
        await write(api)
        await asyncio.sleep(chance.uniform(0.05, 0.25))


async def keep_reading(api: Api, chance: random.Random) -> None:
    while True:
        await api.call(
            "look",
            f"/v1/state/{LEDGER}/{_key()}?max_staleness=0",
            method="GET",
            keep=lambda reply: {"revision": reply["revision"], "ids": list(reply["value"])},
        )
        await asyncio.sleep(chance.uniform(0.05, 0.25))
