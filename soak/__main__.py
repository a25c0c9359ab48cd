"""The command: `python -m soak`."""

import asyncio
import itertools
import json
import signal
import sys
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import AsyncExitStack, ExitStack
from pathlib import Path

import click
import psutil
import uvloop
from aiohttp.test_utils import TestServer

from sidecar.cli.local.binaries import find_binaries
from sidecar.cli.local.servers import NatsServer, RedisServer
from soak import load, sampling
from soak.verdict import Series, judge, minutes_needed
from tests.harness.world import World

SAMPLE_SECONDS, REPORT_MINUTES = 10, 10


@click.command()
@click.option("--minutes", default=85.0, show_default=True, help="Most sizes need 40 to be judged, and all need 83.")
@click.option("--pace", default=10.0, show_default=True, help="Seconds from one round of work to the next.")
def main(minutes: float, pace: float) -> None:
    """Run a steady load in two regions, and fail unless Redis, each stream and each sidecar level off."""
    # Whatever ends this process takes the way of Ctrl-C, which ends its children.
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda *_: signal.raise_signal(signal.SIGINT))
    signal.signal(signal.SIGINT, signal.default_int_handler)
    binaries = find_binaries()
    with tempfile.TemporaryDirectory(prefix="soak-") as name, ExitStack() as servers:

        def servers_of(region: str) -> tuple[NatsServer, RedisServer]:
            nats = servers.enter_context(NatsServer(binaries, Path(name, f"nats-{region}")))
            return nats, servers.enter_context(RedisServer(binaries, Path(name, f"redis-{region}")))

        world = World(servers_of, Path(name), "journal")
        world.plan("fra", "sin", send=["news.>"])
        sys.exit(not uvloop.run(_soak(world, minutes, pace)))


async def _soak(world: World, minutes: float, pace: float) -> bool:
    async with AsyncExitStack() as stack:
        provider = await stack.enter_async_context(TestServer(load.provider()))
        stack.push_async_callback(world.close, is_checked=False)
        settings = load.SETTINGS | {
            "providers": json.dumps(load.provider_settings(f"http://127.0.0.1:{provider.port}"))
        }
        sidecars = [
            await world.spawn(region, fresh=True, **settings, **{f"regions__{peer}__retention": load.KEPT})
            for region, peer in (("fra", "sin"), ("fra", "sin"), ("sin", "fra"))
        ]
        await world.settle()
        sidecars[1].transport = "socket"
        work = load.Load(*sidecars)
        await work.define()
        watch = Watch(world)
        async with asyncio.TaskGroup() as group:
            working = group.create_task(_keep_working(work, pace, watch))
            is_level = await watch.run(minutes)
            working.cancel()
        return is_level


async def _keep_working(work: load.Load, pace: float, watch: "Watch") -> None:
    for number in itertools.count():
        await asyncio.sleep(watch.start + number * pace - time.monotonic())
        await work.round(number)
        watch.rounds += 1


def _cpu_seconds() -> float:
    return sum(sum(it.cpu_times()[:2]) for it in (psutil.Process(), *psutil.Process().children(recursive=True)))


class Watch:
    def __init__(self, world: World) -> None:
        self.start, self.rounds = time.monotonic(), 0
        self._world = world
        self._cpu_before = _cpu_seconds()
        self._series: dict[tuple[str, str], Series] = defaultdict(list)
        self._kinds: dict[str, Counter[str]] = defaultdict(Counter)

    async def run(self, minutes: float) -> bool:
        number = 0
        while True:
            number += 1
            minute = min(number * SAMPLE_SECONDS / 60, minutes)
            await asyncio.sleep(self.start + minute * 60 - time.monotonic())
            for region, fleet in self._world.fleets.items():
                for name, size in (await sampling.sizes(fleet, with_keys=minute % 1 == 0)).items():
                    self._series[region, name].append((minute, size))
            if minute == minutes:
                return await self._report(minute)
            if minute % REPORT_MINUTES == 0:
                await self._report(minute)

    async def _report(self, minute: float) -> bool:
        cores = (_cpu_seconds() - self._cpu_before) / (time.monotonic() - self.start)
        click.echo(f"\nMinute {minute:g}: {self.rounds} rounds, {cores:.2f} cores")
        verdicts = []
        for (region, name), series in sorted(self._series.items()):
            says = f"not judged before minute {minutes_needed(name)}"
            if verdict := judge(name, series):
                says = f"{'level' if verdict.is_level else 'GROWS'}: peak {verdict.earlier:,}, then {verdict.later:,}"
                verdicts.append(verdict.is_level)
            click.echo(f"  {region} {name:<17}{series[-1][1]:>12,}  {says}")
        for region, fleet in self._world.fleets.items():
            kinds = await sampling.bytes_by_kind_of_key(fleet)
            grown = ", ".join(f"{kind} +{size:,}" for kind, size in (kinds - self._kinds[region]).most_common(8))
            click.echo(f"  {region} keys that grew most since the last report, in bytes: {grown}")
            self._kinds[region] = kinds
        unjudged = len(self._series) - len(verdicts)
        click.echo(f"{sum(verdicts)} level, {verdicts.count(False)} growing, {unjudged} not judged")
        return bool(verdicts) and all(verdicts)


if __name__ == "__main__":
    main()
