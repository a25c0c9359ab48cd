"""What a region holds at one moment."""

import re
from collections import Counter

import psutil

from tests.harness.fleet import Fleet

# A budget's tickets, and each minute's tally for the signals.
_KEPT_FOR_AN_HOUR = ("taken", "signals")


async def sizes(fleet: Fleet, with_keys: bool) -> dict[str, int]:
    async with fleet.redis_client() as redis:
        found = {"redis memory": (await redis.info("memory"))["used_memory"]}
    if with_keys:
        keys = await _keys(fleet)
        usual = [size for kind, size in keys if kind not in _KEPT_FOR_AN_HOUR]
        hourly = sum(size for kind, size in keys if kind in _KEPT_FOR_AN_HOUR)
        found |= {"redis keys": len(usual), "redis data": sum(usual), "redis hourly": hourly}
    async with fleet.jetstream() as jetstream:
        for stream in await jetstream.streams_info():
            found[f"stream {stream.config.name.rpartition('_')[2]}"] = stream.state.bytes
    for number, sidecar in enumerate(fleet.processes):
        found[f"sidecar {number}"] = psutil.Process(sidecar.process.pid).memory_info().rss
    return found


async def bytes_by_kind_of_key(fleet: Fleet) -> Counter[str]:
    found = Counter[str]()
    for kind, size in await _keys(fleet):
        found[kind] += size
    return found


async def _keys(fleet: Fleet) -> list[tuple[str, int]]:
    """The kind and the bytes of each. They show a small leak that the rest of Redis's memory would hide."""
    async with fleet.redis_client() as redis, redis.pipeline(transaction=False) as commands:
        keys = list({key async for key in redis.scan_iter(fleet.key("*"), count=1000)})
        for key in keys:
            commands.memory_usage(key, samples=0)
        sizes = await commands.execute()
    names = (key.decode(errors="replace").removeprefix(fleet.key("")) for key in keys)
    return [(re.split(r"[^a-z_]", name)[0], size or 0) for name, size in zip(names, sizes, strict=True)]
