"""The producer's process: runs one slice for each order on stdin, and answers on stdout.

Its arguments are a module with `connect(address) -> Sender`, that address, and the ledger's path.
"""

import asyncio
import importlib
import itertools
import json
import sys
from pathlib import Path
from typing import Any

import uvloop

from benchmarks.agents.sender import Sender
from benchmarks.ledger import Ledger
from benchmarks.workload import FIRST_NUMBER, now

# How long the consumer may make no progress before the slice is given up.
STALL_SECONDS = 20
POLL_SECONDS = 0.005


class Producer:
    def __init__(self, sender: Sender, ledger: Ledger) -> None:
        self._sender = sender
        self._ledger = ledger
        self._sent = 0

    async def pace(self, seconds: float, settle: float) -> dict[str, Any]:
        """One event at a time."""
        end = now() + seconds * 1e9
        latencies: list[int] = []
        while not latencies or now() < end:
            number = FIRST_NUMBER + self._sent
            self._sent += 1
            start = now()
            await self._sender.send(range(number, number + 1))
            await asyncio.sleep(settle)  # so that looking at the ledger does not compete with the handoff
            if not await self._all_arrive():
                break
            arrived = self._ledger.read(self._sent - 1)[0].time
            latencies.append(arrived - start)
            await asyncio.sleep(max(0, settle - (now() - arrived) / 1e9))
        await self._all_settle()
        return {"sent": self._sent, "latencies_ns": latencies}

    async def flood(self, seconds: float, callers: int, batch: int, most: int | None) -> dict[str, Any]:
        """As many events as the callers can send, or else `most`, timed until the last is acked."""
        start = now()
        firsts, turns = itertools.count(FIRST_NUMBER + self._sent, batch), itertools.count(0, batch)

        def next_batch() -> range | None:
            if next(turns) >= most if most else now() - start > seconds * 1e9:
                return None
            first = next(firsts)
            return range(first, first + batch)

        # Not a generator, which threads could not share.
        await self._sender.send_all(iter(next_batch, None), callers)
        self._sent = next(firsts) - FIRST_NUMBER
        if await self._all_arrive():
            await self._all_settle()
        return {"sent": self._sent, "seconds": (now() - start) / 1e9}

    async def _all_arrive(self) -> bool:
        """False if the consumer stalls. The run's check of the ledger then says what is missing."""
        seen, since = -1, now()
        while (count := self._ledger.count()) < self._sent:
            if count > seen:
                seen, since = count, now()
            elif now() - since > STALL_SECONDS * 1e9:
                return False
            await asyncio.sleep(POLL_SECONDS)
        return True

    async def _all_settle(self) -> None:
        start = now()
        while left := await self._sender.unsettled():
            if now() - start > STALL_SECONDS * 1e9:
                sys.exit(f"{left} events were still not acked after {STALL_SECONDS} s.")
            await asyncio.sleep(POLL_SECONDS)


async def main(module: str, address: str, ledger: str) -> None:
    producer = Producer(await importlib.import_module(module).connect(address), Ledger(Path(ledger)))
    while line := await asyncio.to_thread(sys.stdin.readline):
        order = json.loads(line)
        print(json.dumps(await getattr(producer, order.pop("do"))(**order)), flush=True)


if __name__ == "__main__":
    uvloop.run(main(*sys.argv[1:]))
