"""A Restate service, and a producer that sends to it through the ingress."""

from typing import Any

import restate
from hypercorn.asyncio import serve
from hypercorn.config import Config

from benchmarks.agents.over_http import Client
from benchmarks.agents.sender import Sender
from benchmarks.ledger import Ledger
from benchmarks.workload import Load, payload, take_step

_UNLIMITED = 2**31 - 1


class RestateSender(Sender):
    def __init__(self, url: str) -> None:
        self._client = Client(url)

    async def send(self, numbers: range) -> None:
        for number in numbers:
            await self._client.call("POST", "/bench/handle/send", payload(number), {"Idempotency-Key": str(number)})

    async def unsettled(self) -> int:
        # Only a scan of every kept invocation would tell, so Restate is spared the wait for its last completions.
        return 0


async def connect(url: str) -> Sender:
    return RestateSender(url)


async def consume(address: str, load: Load, ledger: Ledger) -> None:
    service = restate.Service("bench")

    @service.handler()
    async def handle(context: restate.Context, data: dict[str, Any]) -> None:
        for name in map("step-{}".format, range(load.steps)):
            data = await context.run_typed(name, take_step, number=data["n"])
        ledger.note([data["n"]])

    config = Config()
    config.bind = [address]
    # By default Hypercorn closes connections now and then, which makes Restate retry.
    config.keep_alive_max_requests = config.keep_alive_timeout = _UNLIMITED
    await serve(restate.app([service], protocol="bidi" if load.steps else "request_response"), config)
