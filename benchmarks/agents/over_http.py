"""Agents that use their sidecars through an ordinary HTTP client."""

import asyncio
from typing import Any, Protocol

import orjson
from aiohttp import ClientSession, ClientTimeout, TCPConnector

from benchmarks.agents.sender import Sender
from benchmarks.errors import BenchmarkError
from benchmarks.ledger import Ledger
from benchmarks.workload import Load, payload, take_step

TYPE = "bench.handoff"
NAME = "bench"
SUBSCRIPTION = f"/v1/subscriptions/{NAME}"
WAIT_SECONDS = 300


class Refused(BenchmarkError):
    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class Caller(Protocol):
    async def call(self, method: str, path: str, body: object = None) -> Any: ...


class Client:
    def __init__(self, url: str) -> None:
        self._session = ClientSession(
            url,
            connector=TCPConnector(limit=0, keepalive_timeout=60),
            headers={"Content-Type": "application/json"},
            timeout=ClientTimeout(total=None),
        )

    async def call(self, method: str, path: str, body: object = None, headers: dict[str, str] | None = None) -> Any:
        data = None if body is None else orjson.dumps(body)
        async with self._session.request(method, path, data=data, headers=headers) as reply:
            content = await reply.read()
        if not reply.ok:
            raise Refused(f"{method} {path} answered {reply.status}: {content.decode()}", reply.status)
        return orjson.loads(content) if content else None

    async def close(self) -> None:
        await self._session.close()


class HttpSender(Sender):
    def __init__(self, client: Caller) -> None:
        self._client = client

    def event(self, number: int) -> dict[str, object]:
        return {"type": TYPE, "id": str(number), "data": payload(number)}

    async def send(self, numbers: range) -> None:
        events = list(map(self.event, numbers))
        await self._client.call("POST", "/v1/events", events if len(events) > 1 else events[0])

    async def unsettled(self) -> int:
        state = await self._client.call("GET", SUBSCRIPTION)
        return int(state["backlog"] + state["in_flight"])


async def connect(url: str) -> Sender:
    return HttpSender(Client(url))


async def consume(url: str, load: Load, ledger: Ledger) -> None:
    await work_with(Client(url), load, ledger)


async def work_with(client: Caller, load: Load, ledger: Ledger) -> None:
    async def ack_and_take(deliveries: list[Any]) -> Any:
        if load.batch == 1:
            return await client.call("POST", f"/v1/deliveries/{deliveries[0]['id']}/ack?next={WAIT_SECONDS}")
        path = f"/v1/acks?next={WAIT_SECONDS}&max={load.batch}&subscription={NAME}"
        reply = await client.call("POST", path, [{"id": delivery["id"]} for delivery in deliveries])
        if refused := [ack for ack in reply["acks"] if ack["status"] != 200]:
            raise BenchmarkError(f"An ack was refused: {refused[0]}")
        return reply

    async def handle(delivery: Any) -> int:
        data, recorded = delivery["event"]["data"], delivery.get("steps", {})
        for name in map("step-{}".format, range(load.steps)):
            path = f"/v1/deliveries/{delivery['id']}/steps/{name}"
            step = recorded.get(name) or await client.call("POST", path, {"result": await take_step(data["n"])})
            data = step["result"]
        return int(data["n"])

    async def work() -> None:
        while True:
            reply = await client.call("POST", f"{SUBSCRIPTION}/next?wait={WAIT_SECONDS}&max={load.batch}")
            while deliveries := reply["deliveries"]:
                ledger.note([await handle(delivery) for delivery in deliveries])
                reply = await ack_and_take(deliveries)

    await asyncio.gather(*(work() for _ in range(load.callers)))
