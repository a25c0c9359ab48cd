"""Agents that publish and work through several sidecars while servers fail, and what must hold afterwards."""

import asyncio
import itertools
from collections import Counter

from tests.harness.faults import insist
from tests.harness.waiting import eventually

ROLLED_BACK = "sidecar.store.rolled_back"
PATIENCE = 90


async def start_sidecars(fleet, count=2, **settings):
    return await asyncio.gather(*(fleet.start(f"agent-{number}", tick=0.5, **settings) for number in range(count)))


async def announcements(sidecar):
    return await sidecar.events(types=ROLLED_BACK)


def counted(*sidecars):
    return sum(it.total for each in sidecars for it in each.daemon.kernel.meter.by_metric["rollbacks"].values())


class Load:
    """Each job's ack adds one to a counter and emits a result. Leaving the block checks that all did so just once."""

    def __init__(self, sidecars):
        self.accepted = []
        self.acks = Counter()  # that were answered with a 200, by event
        self._sidecars = sidecars
        self._numbers = itertools.count()
        self._is_publishing = True

    async def __aenter__(self):
        await self._sidecars[0].subscribe(ack_timeout="2s", max_attempts=100, backoff={"max": "1s"})
        self._publishers = [asyncio.create_task(self._publish(it)) for it in self._sidecars]
        self._workers = [asyncio.create_task(self._work(it)) for it in self._sidecars]
        await self.progress()
        return self

    async def __aexit__(self, failure, *_):
        try:
            if not failure:
                await self.progress()
                await self._check()
        finally:
            for task in (*self._publishers, *self._workers):
                task.cancel()
            await asyncio.gather(*self._publishers, *self._workers, return_exceptions=True)

    async def until(self, condition):
        def holds():
            for task in (*self._publishers, *self._workers):
                if task.done():
                    task.result()
            return condition()

        await eventually(holds, PATIENCE)

    async def progress(self, count=20):
        """Wait until this many more have been published and acked."""
        accepted, acks = len(self.accepted) + count, self.acks.total() + count
        await self.until(lambda: len(self.accepted) >= accepted and self.acks.total() >= acks)

    @property
    def repeated(self):
        return [id for id, count in self.acks.items() if count > 1]

    async def _publish(self, sidecar):
        while self._is_publishing:
            event = {"type": "job.ready", "id": f"e{next(self._numbers)}"}
            (await self._insist(lambda event=event: sidecar.post("/v1/events", event))).ok()
            self.accepted.append(event["id"])
            await asyncio.sleep(0.02)

    async def _work(self, sidecar):
        effects = {"emit": [{"type": "result.made"}], "state": [{"space": "s", "key": "done", "incr": {"n": 1}}]}
        while True:
            reply = await self._insist(lambda: sidecar.post("/v1/subscriptions/work/next", wait=1, max=4))
            for delivery in reply.ok()["deliveries"]:
                ack = await self._insist(lambda delivery=delivery: sidecar.settle("ack", delivery, effects))
                if ack.status != 409:
                    ack.ok()
                    self.acks[delivery["event"]["id"]] += 1

    async def _insist(self, call):
        async def checked():
            reply = await call()
            assert b"sidecar recover" not in reply.body, reply.body
            return reply

        return await insist(checked, timeout=PATIENCE)

    async def _check(self):
        self._is_publishing = False
        await asyncio.gather(*self._publishers)
        await self.until(lambda: set(self.acks) == set(self.accepted))
        for sidecar in self._sidecars:
            await sidecar.until_ready()
        await sidecar.until_status(backlog=0, in_flight=0, timeout=PATIENCE)
        events = await sidecar.events()
        assert sorted(it["id"] for it in events if it["type"] == "job.ready") == sorted(self.accepted)
        assert sorted(it["cause"] for it in events if it["type"] == "result.made") == sorted(self.accepted)
        assert (await sidecar.get("/v1/state/s/done")).ok()["value"] == {"n": len(self.accepted)}
        assert await sidecar.dead() == []
        assert (await sidecar.get("/v1/audit/verify")).ok()["ok"]
