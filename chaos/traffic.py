"""What each of three regions does with the other two, at a steady pace, so that every partition holds some back."""

import asyncio
import itertools
import random
import secrets
from collections.abc import Awaitable, Callable
from typing import Any

from chaos import spending
from chaos.api import Api
from chaos.talks import talk
from chaos.workload import CONTESTED, COUNTERS, HOME, REGIONS

MOST_TRIPS = 2  # under way, from one region


class Traffic:
    def __init__(self, api: Api, region: str, chance: random.Random) -> None:
        self._api = api
        self._region = region
        self._peers = [it for it in REGIONS if it != region]
        self._chance = chance
        self._numbers = itertools.count()

    async def run(self, is_over: asyncio.Event) -> None:
        async def repeat(make: Callable[[], Awaitable[None]], seconds: float) -> None:
            while not is_over.is_set():
                await make()
                await asyncio.sleep(self._chance.uniform(0, 2 * seconds))

        paces = [(self._send, 1), (self._count, 0.6), (self._contest, 0.4), *[(self._trip, 4)] * MOST_TRIPS]
        async with asyncio.TaskGroup() as group:
            for make, seconds in [*paces, *[(self._spend, 4)] * (self._region == HOME)]:
                group.create_task(repeat(make, seconds))

    async def publish_extra(self) -> None:
        """For a loss, which must meet events that are on their way."""
        await self._send(10)

    def _id(self, kind: str) -> str:
        return f"{kind}-{self._region}-{next(self._numbers)}"

    async def _send(self, count: int | None = None) -> None:
        events = [{"type": "chaos.sent", "id": self._id("sent")} for _ in range(count or self._chance.randint(1, 3))]
        await self._api.publish(events)

    async def _count(self) -> None:
        """All regions add to one field, and each write leaves a mark of its own beside it."""
        id, amount, key = secrets.token_hex(4), self._chance.randint(1, 9), f"counter-{next(self._numbers) // 200}"
        args, body = {"key": key, "id": id, "amount": amount}, {"incr": {"total": amount, id: 1}}
        await self._api.call("count", f"/v1/state/{COUNTERS}/{key}", body, method="PATCH", args=args, keyed=True)

    async def _contest(self) -> None:
        """Writes that do not commute. Each key is soon left alone, so that no later write hides a fault."""
        key = f"key-{int(asyncio.get_running_loop().time() / 4)}"
        field, word = self._chance.choice("ab"), self._chance.choice(REGIONS)
        writes: list[tuple[str, Any]] = [
            ("PUT", {"value": {field: self._id("put")}}),
            ("DELETE", None),
            *[("PATCH", {"merge": {field: self._id("merge")}})] * 3,
            *[("PATCH", {step: {"members": [word]}}) for step in ("add", "add", "remove")],
            ("PATCH", {"incr": {"count": 1}}),
        ]
        method, body = self._chance.choice(writes)
        await self._api.call("contest", f"/v1/state/{CONTESTED}/{key}", body, method=method, keep=bool, keyed=True)

    async def _trip(self) -> None:
        await talk(self._api, self._id("trip"), [*self._chance.sample(self._peers, 2), None])

    async def _spend(self) -> None:
        await spending.spend_everywhere(self._api, self._id("spender"))
