"""Arguments: the history's folder, the agent's name, a seed, the port for callbacks, and the sidecars' URLs."""

import asyncio
import os
import random
import sys
from pathlib import Path

import uvloop

from chaos import ledger
from chaos.agent import limits, watching
from chaos.agent.working import Worker
from chaos.api import Api
from chaos.history import Recorder
from chaos.workload import LEASE_PERMITS, SUBSCRIPTIONS


async def main(folder: str, name: str, seed: str, callback_port: str, *urls: str) -> None:
    chance = random.Random(seed)
    api = Api(urls, Recorder(Path(folder), f"{name}.{os.getpid()}"), chance)
    worker = Worker(api, chance)
    await worker.take_callbacks(int(callback_port))
    api.recorder.note("started")
    async with asyncio.TaskGroup() as group:
        for subscription in SUBSCRIPTIONS:
            if subscription != "called":
                group.create_task(worker.poll(subscription))
        for subscription in ("emitting", "ordered"):
            group.create_task(worker.stream(subscription))
        group.create_task(worker.retry_dead_letters())
        for lease in LEASE_PERMITS:
            group.create_task(limits.hold_leases(api, chance, lease))
        group.create_task(limits.act_once(api, chance))
        group.create_task(limits.spend(api, chance))
        group.create_task(limits.call_provider(api, chance))
        group.create_task(ledger.keep_writing(api, chance))
        group.create_task(ledger.keep_reading(api, chance))
        group.create_task(watching.watch(api, chance))


uvloop.run(main(*sys.argv[1:]))
