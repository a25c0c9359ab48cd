"""A Celery application: the worker's task, and the producer that calls it."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

from celery import Celery
from redis import Redis

from benchmarks.agents.sender import Sender
from benchmarks.ledger import Ledger
from benchmarks.workload import payload

app = Celery("bench")
app.conf.update(
    task_acks_late=True,
    task_ignore_result=True,
    broker_pool_limit=256,  # so that no producer thread waits for a connection
    broker_connection_retry_on_startup=True,
)


@cache
def _ledger() -> Ledger:
    return Ledger(Path(os.environ["BENCH_LEDGER"]))


@app.task(name="handle")
def handle(data: dict[str, Any]) -> None:
    _ledger().note([data["n"]])


class CelerySender(Sender):
    def __init__(self, url: str) -> None:
        app.conf.broker_url = url
        self._redis = Redis.from_url(url)

    async def send(self, numbers: range) -> None:
        _publish(iter([numbers]))

    async def send_all(self, batches: Iterator[range], callers: int) -> None:
        with ThreadPoolExecutor(callers) as threads:
            list(threads.map(_publish, [batches] * callers))

    async def unsettled(self) -> int:
        return sum(self._redis.pipeline().llen("celery").hlen("unacked").execute())


def _publish(batches: Iterator[range]) -> None:
    # Holding on to a producer is faster than `delay`, which takes one from the pool for each call.
    with app.producer_or_acquire() as producer:
        for numbers in batches:
            for number in numbers:
                handle.apply_async((payload(number),), producer=producer)


async def connect(url: str) -> Sender:
    return CelerySender(url)
