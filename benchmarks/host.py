"""A process that runs several sidecars on default settings, until it is killed.

Its arguments are the URLs of NATS and Redis, and a port for each sidecar. It needs SIDECAR_DURABILITY.
"""

import asyncio
import gc
import os
import sys
from contextlib import AsyncExitStack

import uvloop

from sidecar.cli.local.ports import HOST
from sidecar.core.settings import load_settings
from sidecar.daemon import Daemon
from sidecar.features import TABLES


async def _serve(nats_url: str, redis_url: str, *ports: str) -> None:
    async with AsyncExitStack() as stack:
        for port in ports:
            env = {
                "SIDECAR_AGENT": f"reader-{port}",
                "SIDECAR_LISTEN": f"{HOST}:{port}",
                "SIDECAR_NATS_URL": nats_url,
                "SIDECAR_REDIS_URL": redis_url,
                "SIDECAR_DURABILITY": os.environ["SIDECAR_DURABILITY"],
            }
            await stack.enter_async_context(Daemon(load_settings(env, TABLES, sys.exit)).running())
        await asyncio.Event().wait()


if __name__ == "__main__":
    gc.set_threshold(20_000)  # as `sidecar serve` does
    uvloop.run(_serve(*sys.argv[1:]))
