"""One run, from starting the servers to the finished history."""

import asyncio
import random
from contextlib import AsyncExitStack, ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import uvloop

from chaos import workload
from chaos.api import Api
from chaos.backends import Backends
from chaos.faults import Faults, deal
from chaos.history import History, Recorder
from chaos.load import Load
from chaos.provider import Provider
from chaos.settling import settle, take_stock
from chaos.stage import ROOT, Stage

STALL_SECONDS = 120


@dataclass(frozen=True)
class Plan:
    seed: int
    handoffs: int
    faults: int
    backends: type[Backends] = Backends
    product: Path = ROOT  # the folder that has the package `sidecar`
    settle_seconds: float = 90


def run_trial(plan: Plan, folder: Path) -> History:
    with closing(Recorder(folder / "history", "director")) as recorder, ExitStack() as processes:
        backends = plan.backends(folder, processes)
        recorder.note("planned", seed=plan.seed, handoffs=plan.handoffs, backends=backends.description)
        stage = Stage(folder, backends, processes, AsyncExitStack())
        uvloop.run(_direct(plan, stage, recorder))
        processes.close()
        recorder.note("failovers", **backends.failovers())
        for child in (*stage.sidecars, *stage.agents):
            lines = child.log_file.read_text(errors="replace").splitlines()
            tracebacks = [line for line in lines if "Traceback" in line]
            recorder.note("log", name=child.log_file.name, lines=len(lines), tracebacks=tracebacks, exits=child.exits)
    return History.read(folder / "history")


async def _direct(plan: Plan, stage: Stage, recorder: Recorder) -> None:
    async with stage.connections as stack:
        await stage.backends.start()
        await stage.start_sidecars(plan.product)
        api = Api(stage.urls, recorder, random.Random(f"{plan.seed} routes"))
        stack.push_async_callback(api.session.close)
        provider = Provider(api, stage.ingresses, random.Random(f"{plan.seed} provider"))
        await stack.enter_async_context(provider.serving(stage.provider_port))
        load = Load(api, provider, random.Random(f"{plan.seed} load"))
        try:
            async with asyncio.timeout(STALL_SECONDS) as deadline, asyncio.TaskGroup() as group:
                for path, body in workload.definitions(await stage.relay_callbacks()).items():
                    await api.call("define", path, body, method="PUT")
                stage.start_agents(plan.seed)
                for agent in stage.agents:
                    await stage.until_up(agent)
                extending = group.create_task(_extend_while_moving(deadline, load))
                dealt = deal(plan.seed, plan.faults, for_failovers=len(stage.backends.nats) > 1)
                faults = Faults(stage, recorder).run(dealt, load, plan.handoffs)
                await asyncio.wait([group.create_task(faults), group.create_task(load.run(plan.handoffs))])
                extending.cancel()
            await settle(api, stage, plan.settle_seconds)
            for agent in stage.agents:
                agent.kill()
            async with asyncio.timeout(STALL_SECONDS + plan.handoffs / 100):
                await take_stock(api)
        except TimeoutError:
            recorder.note("settled", unfinished=[f"stalled after {load.made} handoffs"])


async def _extend_while_moving(deadline: asyncio.Timeout, load: Load) -> None:
    while True:
        await load.reaches(load.made + 1)
        deadline.reschedule(asyncio.get_running_loop().time() + STALL_SECONDS)
