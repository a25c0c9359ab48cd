"""Many sidecars of a release in one process. Each line of input is one's settings, and is answered with its URL."""

import asyncio
import json
import sys
from types import SimpleNamespace

# The release's own harness, since its tree is first on the path.
from tests.harness.fleet import Fleet


async def host():
    unset = SimpleNamespace(url="")
    fleet = Fleet(unset, unset, None)
    while line := await asyncio.to_thread(sys.stdin.readline):
        print((await fleet.start(**json.loads(line))).url, flush=True)


asyncio.run(host())
