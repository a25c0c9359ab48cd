"""What a region holds at one moment."""

import re
from collections import Counter

import psutil

from tests.harness.fleet import Fleet


async def sizes(fleet: Fleet) -> dict[str, int]:
    async with fleet.redis_client() as redis:
        found = {"redis memory": (await redis.info("memory"))["used_memory"], "redis keys": await redis.dbsize()}
    async with fleet.jetstream() as jetstream:
        for stream in await jetstream.streams_info():
            found[f"stream {stream.config.name.rpartition('_')[2]}"] = stream.state.bytes
    for number, sidecar in enumerate(fleet.processes):
        found[f"sidecar {number}"] = psutil.Process(sidecar.process.pid).memory_info().rss
    return found


async def bytes_by_kind_of_key(fleet: Fleet) -> Counter[str]:
    """It shows a small leak that the rest of Redis's memory would hide, and where that is."""
    found = Counter[str]()
    async with fleet.redis_client() as redis, redis.pipeline(transaction=False) as commands:
        keys = list({key async for key in redis.scan_iter(fleet.key("*"), count=1000)})
        for key in keys:
            commands.memory_usage(key, samples=0)
        for key, size in zip(keys, await commands.execute(), strict=True):
            found[re.split(r"[^a-z_]", key.decode(errors="replace").removeprefix(fleet.key("")))[0]] += size or 0
    return found
