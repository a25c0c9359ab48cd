"""A handler that is made of steps and model calls. Each dispatch runs it from the top."""

import random
from typing import Any

import orjson

from chaos import workload
from chaos.api import Api

IN_PLACE, LARGE = 0.3, 0.3  # of the waits; of the results, which then go to JetStream
SKIPPED = 0.5  # of the steps that a delivery shows as ended
TIMEOUTS = (1, 1, 4, 15)  # the longer ones span a fault


class Flow:
    def __init__(self, api: Api, chance: random.Random, delivery: dict[str, Any]) -> None:
        self._api = api
        self._chance = chance
        self._path = f"/v1/deliveries/{delivery['id']}"
        self._fence, self._name = delivery["fence"], delivery["event"]["subject"]
        self._ended = workload.endings(delivery.get("steps", {}))

    async def follow(self) -> bool:
        """Whether it got to the end. If not, the work is suspended or the delivery is lost."""
        result = {"id": self._fence, "padding": "x" * 10_000 * (self._chance.random() < LARGE)}
        signal = {"event": {"type": "chaos.plain", "subject": self._name}, "timeout": self._chance.choice(TIMEOUTS)}
        # The child's ack emits the last signal, which so races the timeout of `third`.
        ask = {"to": "chores", "subject": self._name, "delay": self._chance.choice((0.01, 0.5, 0.9, 1.2))}
        return (
            await self._call("plain")
            and await self._step("pick", {"result": result})
            and await self._step("nap", {"sleep": workload.NAP})
            and await self._call("streamed")
            and await self._step("first", signal)
            and await self._step("second", signal)
            and await self._step("third", signal | {"suspend": False})
            and await self._step("answer", {"ask": ask, "suspend": False})
            and await self._step("both", {"all": ["third", "answer"]})
        )

    async def _step(self, name: str, body: dict[str, Any]) -> bool:
        if name in self._ended and self._chance.random() < SKIPPED:
            return True
        may_suspend = "result" not in body and body.get("suspend", True)
        if may_suspend and self._chance.random() < IN_PLACE:
            body = body | {"wait": 0.3}
        args = {"fence": self._fence, "name": name, "may_suspend": may_suspend, "timeout": body.get("timeout")}
        reply = await self._api.call("step", f"{self._path}/steps/{name}", body, args=args, keep=_outcome)
        return reply.ok and not reply.body.get("suspended")

    async def _call(self, kind: str) -> bool:
        reply = await self._api.call(
            "model",
            f"{self._path}/proxy/{workload.PROVIDER}/model",
            {"flow": self._name, "kind": kind},
            args={"fence": self._fence, "kind": kind},
            keep=lambda reply: (reply if isinstance(reply, bytes) else orjson.dumps(reply)).decode(),
            headers={"Content-Type": "application/json", workload.FENCE_HEADER: str(self._fence)},
        )
        return reply.ok


def _outcome(reply: dict[str, Any]) -> dict[str, Any]:
    return {"suspended": reply["suspended"]} if reply["state"] == "waiting" else {"ending": workload.ending(reply)}
