"""One run, from starting the servers to the finished history."""

import asyncio
import random
from contextlib import AsyncExitStack, ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path

import uvloop
from redis.exceptions import RedisError

from chaos import workload
from chaos.api import Api
from chaos.backends import Backends
from chaos.erasing import Erasures
from chaos.faults import Faults
from chaos.history import History, Recorder
from chaos.kinds import Fault, Kind, deal, kinds_for
from chaos.load import Load
from chaos.losses import Losses
from chaos.provider import Provider
from chaos.revisiting import keep_revisiting
from chaos.schedules import start_schedules, stop_schedules
from chaos.settling import settle, take_stock
from chaos.stage import ROOT, Stage

LEAST_JOURNAL_BYTES, JOURNAL_BYTES_PER_HANDOFF = 16 * 1024**2, 4000  # live data grows with the run
# How a sidecar's log says that it will not open by itself.
CALLS_FOR_HELP = ("sidecar recover", "journal cannot be used")


@dataclass(frozen=True)
class Plan:
    seed: int
    handoffs: int
    faults: int
    backends: type[Backends] = Backends
    durability: str = "journal"
    kinds: tuple[Kind, ...] = ()  # else all that the backends and the durability allow
    product: Path = ROOT  # the folder that has the package `sidecar`
    patience: float = 90  # seconds, to reopen after a loss and to settle at the end

    def deal(self) -> list[Fault]:
        is_clustered = self.backends.is_clustered
        deck = self.kinds or kinds_for(self.durability, is_clustered)
        return deal(self.seed, self.faults, deck, for_failovers=is_clustered)

    @property
    def settings(self) -> dict[str, str]:
        if self.durability == "redis":
            return {}
        limit = max(LEAST_JOURNAL_BYTES, JOURNAL_BYTES_PER_HANDOFF * self.handoffs)
        return {"durability": "journal", "journal_max_bytes": str(limit)}


def run_trial(plan: Plan, folder: Path) -> History:
    with closing(Recorder(folder / "history", "director")) as recorder, ExitStack() as processes:
        backends = plan.backends(folder, processes, plan.durability)
        setting = {"backends": backends.description, "is_clustered": backends.is_clustered}
        recorder.note("planned", seed=plan.seed, handoffs=plan.handoffs, durability=plan.durability, **setting)
        stage = Stage(folder, backends, recorder, processes, AsyncExitStack())
        if any("skew" in fault.action for fault in plan.deal()):
            stage.fit_clocks()
        uvloop.run(_direct(plan, stage, recorder))
        processes.close()
        recorder.note("failovers", **backends.failovers())
        for child in (*stage.sidecars, *stage.agents):
            lines = child.log_file.read_text(errors="replace").splitlines()
            found = {
                "tracebacks": [line for line in lines if "Traceback" in line or "a script failed" in line],
                "calls_for_help": [line for line in lines if any(words in line for words in CALLS_FOR_HELP)],
            }
            recorder.note("log", name=child.log_file.name, lines=len(lines), exits=child.exits, **found)
    return History.read(folder / "history")


async def _direct(plan: Plan, stage: Stage, recorder: Recorder) -> None:
    async with stage.connections as stack:
        await stage.backends.start(stack)
        await stage.start_sidecars(plan.product, plan.settings)
        api = Api(stage.urls, recorder, random.Random(f"{plan.seed} routes"))
        stack.push_async_callback(api.session.close)
        provider = Provider(api, stage.ingresses, random.Random(f"{plan.seed} provider"))
        await stack.enter_async_context(provider.serving(stage.provider_port))
        erasures = Erasures(stage, api, provider)
        load = Load(api, provider, erasures, random.Random(f"{plan.seed} load"))
        stall = plan.patience * 4 / 3
        try:
            async with asyncio.timeout(stall) as deadline, asyncio.TaskGroup() as group:
                for path, body in workload.definitions(await stage.relay_callbacks()).items():
                    await api.call("define", path, body, method="PUT")
                stage.start_agents(plan.seed)
                await erasures.prepare()
                for agent in stage.agents:
                    await stage.until_up(agent)
                await start_schedules(api)
                has_snapshot = asyncio.Event()
                beside = [_extend_while_moving(deadline, load, stall)]
                beside += [keep_revisiting(api, random.Random(f"{plan.seed} visits"), load.runs)]
                if plan.durability == "journal":
                    beside += [load.write_ballast(), _note_snapshots(stage.backends, recorder, has_snapshot)]
                tasks = [group.create_task(it) for it in beside]
                faults = Faults(stage, recorder, Losses(stage, api, load, plan.patience))
                work = [faults.run(plan.deal(), load, plan.handoffs), load.run(plan.handoffs)]
                await asyncio.wait([group.create_task(it) for it in work])
                await stop_schedules(api)
                load.moved.set()
                if plan.durability == "journal":
                    await has_snapshot.wait()  # a short run's faults may have broken each one off
                for task in tasks:
                    task.cancel()
            if not await settle(api, stage, plan.patience):
                return
            async with asyncio.timeout(stall + plan.handoffs / 100):
                await take_stock(api, stage)
        except TimeoutError:
            recorder.note("settled", unfinished=[f"stalled after {load.made} handoffs"])


async def _extend_while_moving(deadline: asyncio.Timeout, load: Load, seconds: float) -> None:
    while True:
        await load.moved.wait()
        load.moved.clear()
        deadline.reschedule(asyncio.get_running_loop().time() + seconds)


async def _note_snapshots(backends: Backends, recorder: Recorder, has_one: asyncio.Event) -> None:
    """Those after the first, which is of an empty namespace."""
    latest = None
    while True:
        with suppress(RedisError, OSError):
            position = await backends.last_snapshot() or 0
            if position > (latest or 0):
                if latest:
                    recorder.note("snapshot", position=position)
                    has_one.set()
                latest = position
        await asyncio.sleep(0.5)
