"""Arguments: the history's folder, the agent's name, a seed, its region, the callbacks' port, the sidecars' URLs."""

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
from chaos.workload import ABROAD, LEASE_PERMITS, SUBSCRIPTIONS, SUBSCRIPTIONS_ABROAD, WORLD_LEASES

# The share of each agent's calls. The first takes work by one transport and may settle it by the other.
OVER_SOCKET = {"agent-0": 0.7, "agent-1": 1, "agent-2": 0}


async def main(folder: str, name: str, seed: str, region: str, callback_port: str, *urls: str) -> None:
    chance = random.Random(seed)
    api = Api(urls, Recorder(Path(folder), f"{name}.{os.getpid()}"), chance, OVER_SOCKET[name])
    worker = Worker(api, chance, region)
    await worker.take_callbacks(int(callback_port))
    api.recorder.note("started")
    async with asyncio.TaskGroup() as group:
        for subscription in SUBSCRIPTIONS_ABROAD if region in ABROAD else (*SUBSCRIPTIONS, *["sent"] * bool(region)):
            if subscription != "called":
                group.create_task(worker.poll(subscription))
        if region and name == "agent-0":
            for lease, decider in WORLD_LEASES.items():
                group.create_task(limits.hold_leases(api, chance, lease, {"Sidecar-Region": decider}))
        if region in ABROAD:
            return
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
