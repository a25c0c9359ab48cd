"""Agents that use JetStream directly."""

import asyncio

import nats
import orjson
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.js import JetStreamContext
from nats.js.api import AckPolicy, StorageType

from benchmarks.agents.sender import Sender
from benchmarks.errors import BenchmarkError
from benchmarks.ledger import Ledger
from benchmarks.workload import Load, payload

STREAM = "BARE"
SUBJECT = "bare.handoff"
DURABLE = "bench"


class JetStreamSender(Sender):
    def __init__(self, jetstream: JetStreamContext) -> None:
        self._jetstream = jetstream

    async def send(self, numbers: range) -> None:
        if len(numbers) == 1:
            await self._publish(numbers[0])
        else:
            await asyncio.gather(*map(self._publish, numbers))

    async def _publish(self, number: int) -> None:
        await self._jetstream.publish(SUBJECT, orjson.dumps(payload(number)), headers={"Nats-Msg-Id": str(number)})

    async def unsettled(self) -> int:
        info = await self._jetstream.consumer_info(STREAM, DURABLE)
        return (info.num_pending or 0) + (info.num_ack_pending or 0)


async def declare(url: str) -> None:
    async with await nats.connect(url) as client:
        jetstream = client.jetstream()
        await jetstream.add_stream(name=STREAM, subjects=[SUBJECT], storage=StorageType.FILE, duplicate_window=86400)
        await jetstream.add_consumer(
            STREAM, durable_name=DURABLE, ack_policy=AckPolicy.EXPLICIT, ack_wait=900, max_ack_pending=-1
        )


async def connect(url: str) -> Sender:
    return JetStreamSender((await nats.connect(url)).jetstream())


async def consume(url: str, load: Load, ledger: Ledger) -> None:
    client = await nats.connect(url)
    await asyncio.gather(*(_work(client, load.batch, ledger) for _ in range(load.callers)))


async def _work(client: Client, batch: int, ledger: Ledger) -> None:
    # Plain pull requests: the library's `fetch` can hold a partial batch back until its timeout.
    messages: asyncio.Queue[Msg] = asyncio.Queue()
    inbox = client.new_inbox()
    await client.subscribe(inbox, cb=messages.put)
    while True:
        await client.publish(f"$JS.API.CONSUMER.MSG.NEXT.{STREAM}.{DURABLE}", b"%d" % batch, reply=inbox)
        owed = batch
        while owed:
            taken = [await messages.get(), *(messages.get_nowait() for _ in range(messages.qsize()))]
            if refused := [message.headers for message in taken if not message.data]:
                raise BenchmarkError(f"A pull was refused: {refused[0]}")
            ledger.note([orjson.loads(message.data)["n"] for message in taken])
            for message in taken:
                await message.ack()
            owed -= len(taken)
