"""One run, from starting the servers to the finished history."""

import asyncio
import random
from collections import defaultdict
from contextlib import AsyncExitStack, ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path

import uvloop
from redis.exceptions import RedisError

from chaos import workload
from chaos.backends import Backends
from chaos.erasing import Erasures
from chaos.faults import Faults, inflict
from chaos.history import History, Recorder, region_folder
from chaos.kinds import Fault, Kind, deal, kinds_for, spread
from chaos.load import Load
from chaos.losses import Losses
from chaos.provider import Provider
from chaos.revisiting import keep_revisiting
from chaos.schedules import start_schedules, stop_schedules
from chaos.settling import settle, take_stock
from chaos.stage import ROOT, Stage, join
from chaos.traffic import Traffic
from chaos.workload import HOME, REGIONS
from sidecar.cli.local.ports import free_port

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
    has_regions: bool = False
    bulk: int = 1  # the events come in batches so many times larger, and all else so many times less often

    def deal(self) -> list[Fault]:
        is_clustered = self.backends.is_clustered
        deck = self.kinds or kinds_for(self.durability, is_clustered, self.has_regions)
        faults = deal(self.seed, self.faults, deck, for_failovers=is_clustered)
        return spread(self.seed, faults) if self.has_regions else faults

    @property
    def settings(self) -> dict[str, str]:
        if self.durability == "redis":
            return {}
        limit = max(LEAST_JOURNAL_BYTES * (2 if self.has_regions else 1), JOURNAL_BYTES_PER_HANDOFF * self.handoffs)
        return {"durability": "journal", "journal_max_bytes": str(limit)}


def run_trial(plan: Plan, folder: Path) -> History:
    connections, provider_port, stages = AsyncExitStack(), free_port(), []
    turns: dict[object, asyncio.Lock] = defaultdict(asyncio.Lock)
    with ExitStack() as recorders, ExitStack() as processes:
        for region in REGIONS if plan.has_regions else [HOME]:
            own = region_folder(folder, region)
            recorder = recorders.enter_context(closing(Recorder(own / "history", "director")))
            backends = (plan.backends if region == HOME else Backends)(own, processes, plan.durability)
            setting = {"backends": backends.description, "is_clustered": backends.is_clustered}
            recorder.note("planned", seed=plan.seed, handoffs=plan.handoffs, durability=plan.durability, **setting)
            stages.append(Stage(region, own, backends, recorder, processes, connections, provider_port, turns))
            if any("skew" in fault.action and fault.region == region for fault in plan.deal()):
                stages[-1].fit_clocks()
        uvloop.run(_direct(plan, stages))
        processes.close()
        for stage in stages:
            _note_logs(stage)
    return History.of_run(folder)


def _note_logs(stage: Stage) -> None:
    stage.recorder.note("failovers", **stage.backends.failovers())
    for child in (*stage.sidecars, *stage.agents):
        lines = child.log_file.read_text(errors="replace").splitlines()
        found = {
            "tracebacks": [line for line in lines if "Traceback" in line or "a script failed" in line],
            "calls_for_help": [line for line in lines if any(words in line for words in CALLS_FOR_HELP)],
        }
        stage.recorder.note("log", name=child.log_file.name, lines=len(lines), exits=child.exits, **found)


async def _direct(plan: Plan, stages: list[Stage]) -> None:
    home = stages[0]
    async with home.connections as stack:
        for stage in stages:
            await stage.backends.start(stack)
        await join(stages)
        await asyncio.gather(*(stage.start_sidecars(plan.product, plan.settings, plan.seed) for stage in stages))
        api = home.api
        provider = Provider(api, home.ingresses, random.Random(f"{plan.seed} provider"))
        await stack.enter_async_context(provider.serving(home.provider_port))
        erasures = Erasures(home, api, provider)
        load = Load(api, api.through(home.publics), provider, erasures, random.Random(f"{plan.seed} load"), plan.bulk)
        stall = plan.patience * 4 / 3
        try:
            async with asyncio.timeout(stall) as deadline, asyncio.TaskGroup() as group:
                await asyncio.gather(*(_open(stage, plan) for stage in stages))
                await erasures.prepare()
                for stage in stages:
                    for agent in stage.agents:
                        await stage.until_up(agent)
                await start_schedules(api)
                has_snapshot = asyncio.Event()
                beside = [_extend_while_moving(deadline, load, stall)]
                beside += [keep_revisiting(api, random.Random(f"{plan.seed} visits"), load.runs)]
                if plan.durability == "journal":
                    beside += [load.write_ballast(), _note_snapshots(home.backends, home.recorder, has_snapshot)]
                tasks = [group.create_task(it) for it in beside]
                await _work(plan, stages, load)
                await stop_schedules(api)
                load.moved.set()
                if plan.durability == "journal":
                    await has_snapshot.wait()  # a short run's faults may have broken each one off
                for task in tasks:
                    task.cancel()
            if not await settle(stages, plan.patience):
                return
            async with asyncio.timeout(stall + plan.handoffs / 100):
                await asyncio.gather(*(take_stock(stage.api, stage) for stage in stages))
        except TimeoutError:
            home.recorder.note("settled", unfinished=[f"stalled after {load.made} handoffs"])


async def _open(stage: Stage, plan: Plan) -> None:
    for path, body in workload.definitions(await stage.relay_callbacks(), plan.has_regions).items():
        await stage.api.call("define", path, body, method="PUT")
    stage.start_agents(plan.seed)


async def _work(plan: Plan, stages: list[Stage], load: Load) -> None:
    """The load and the faults. Traffic between regions goes on until both are over."""
    faults, is_over = {}, asyncio.Event()
    async with asyncio.TaskGroup() as group:
        for stage in stages:
            traffic = Traffic(stage.api, stage.region, random.Random(f"{plan.seed} {stage.region}"))
            if plan.has_regions:
                group.create_task(traffic.run(is_over))
            publish = load.publish_extra if stage.is_home else traffic.publish_extra
            faults[stage.region] = Faults(stage, Losses(stage, publish, plan.patience))
        work = [inflict(plan.deal(), faults, load, plan.handoffs), load.run(plan.handoffs)]
        await asyncio.wait([group.create_task(it) for it in work])
        is_over.set()


async def _extend_while_moving(deadline: asyncio.Timeout, load: Load, seconds: float) -> None:
    while True:
        await load.moved.wait()
        load.moved.clear()
        if not deadline.expired():  # work that its expiry ends counts as movement too
            deadline.reschedule(asyncio.get_running_loop().time() + seconds)


async def _note_snapshots(backends: Backends, recorder: Recorder, has_one: asyncio.Event) -> None:
    """Those after the first, which is of an empty namespace."""
    latest, task = None, asyncio.current_task()
    while task and not task.cancelling():  # Redis's client can swallow a cancellation
        with suppress(RedisError, OSError):
            position = await backends.last_snapshot() or 0
            if position > (latest or 0):
                if latest:
                    recorder.note("snapshot", position=position)
                    has_one.set()
                latest = position
        await asyncio.sleep(0.5)
