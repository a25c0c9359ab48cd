"""Provider jobs whose webhooks are lost, beside polling every job on each tick.

2,000 provider jobs with 0.8%, 20% and all of their webhooks lost, beside polling every job on each tick.

A tick of 0.5 s stands for a minute. The jobs start evenly over 20 ticks and last 1 to 4. Their SLA is 5 ticks, and the
budget 600 requests a tick, of which polls have 5%. Two sidecars register and poll them, one has the ingress, and 4% of
the webhooks come twice. Requests are counted at the stand-in provider, and the share in the worst window of one tick.
The run fails unless each job ends in exactly one event.
"""

import asyncio
import random
from bisect import bisect_left
from collections import Counter
from collections.abc import Awaitable, Callable
from datetime import datetime
from typing import Any

import orjson

from benchmarks.daemons import Daemon
from benchmarks.driver import Driver
from benchmarks.errors import BenchmarkError
from benchmarks.farm import SECRET, Farm
from benchmarks.lab import Lab
from benchmarks.options import Options
from benchmarks.results import Figure, Result, Target
from sidecar.cli.local.ports import HOST, free_port

JOBS = 2000
LOSSES = (0.008, 0.2, 1)
DOUBLED = 0.04
# One tick stands for a minute. The rest are the defaults, in ticks.
TICK_SECONDS = 0.5
SLA_TICKS, REQUESTS_A_TICK, POLL_SHARE = 5, 600, 0.05
START_TICKS, SHORTEST_TICKS, LONGEST_TICKS = 20, 1, 4
MOST_TICKS_LATE, LEAST_PERCENT_FEWER = 2, 97


def run(lab: Lab, options: Options) -> Result | None:
    if "sidecar" not in options.contenders:
        return None
    driver, farm = Driver(lab), Farm()
    driver.run(farm.start())
    driver.at_end(farm.close)
    polling = driver.run(_poll_every_job(farm))
    result = Result(f"{JOBS:,} provider jobs, with ticks of {TICK_SECONDS:g} s", [])
    result.figures.append(Figure("provider requests", "polling each tick", [polling]))

    for loss in LOSSES:
        ingress = f"{HOST}:{free_port()}"
        sidecars = [_start_sidecar(lab, farm, loss, listen) for listen in (ingress, "off")]
        for sidecar in sidecars:
            sidecar.wait_until_ready()
        ticks_late = driver.run(_work(farm, sidecars, f"http://{ingress}/hooks/openai", loss))
        subject, fewer = f"{loss:.1%} of webhooks lost", 100 * (1 - len(farm.asked_at) / polling)
        share = _most_in_a_tick(farm.asked_at) / REQUESTS_A_TICK
        figures = {
            "provider requests": len(farm.asked_at),
            "% fewer requests": fewer,
            "latest end, in ticks after its SLA": ticks_late,
            "polls' largest share of a tick's budget": share,
        }
        result.figures += [Figure(metric, subject, [value]) for metric, value in figures.items()]
        result.targets.append(Target(f"polls' share, {subject}", share, "at most", POLL_SHARE))
        if loss == LOSSES[0]:
            result.targets.append(Target(f"ticks after the SLA, {subject}", ticks_late, "at most", MOST_TICKS_LATE))
            result.targets.append(Target(f"% fewer requests, {subject}", fewer, "at least", LEAST_PERCENT_FEWER))
    metrics = list(dict.fromkeys(figure.metric for figure in result.figures))
    result.figures.sort(key=lambda figure: metrics.index(figure.metric))
    return result


def _start_sidecar(lab: Lab, farm: Farm, loss: float, ingress: str) -> Daemon:
    provider = {"kind": "openai", "base_url": farm.url, "webhook_secret": SECRET, "budget": "openai"}
    budget = {"limits": {"requests": {"rate": REQUESTS_A_TICK, "per": TICK_SECONDS}}}
    settings = {
        "namespace": f"loss-{loss}",
        "ingress_listen": ingress,
        "watchdog_tick": TICK_SECONDS,
        "providers": orjson.dumps({"openai": provider | {"sla": SLA_TICKS * TICK_SECONDS}}).decode(),
        "budgets": orjson.dumps({"openai": budget}).decode(),
    }
    return Daemon(lab, f"agent-{free_port()}", lab.nats.url, lab.redis.url, **settings)


async def _run_all(farm: Farm, run_one: Callable[[int, float], Awaitable[None]]) -> None:
    """Every way gets the same jobs at the same times."""
    chance = random.Random(1)
    farm.asked_at.clear()

    async def later(number: int, seconds: float) -> None:
        await asyncio.sleep(number / JOBS * START_TICKS * TICK_SECONDS)
        await run_one(number, seconds)

    lengths = [chance.uniform(SHORTEST_TICKS, LONGEST_TICKS) * TICK_SECONDS for _ in range(JOBS)]
    await asyncio.gather(*map(later, range(JOBS), lengths))


async def _poll_every_job(farm: Farm) -> int:
    async def poll(job: str) -> None:
        while True:
            await asyncio.sleep(TICK_SECONDS)
            if (await _call(farm, "GET", f"{farm.url}/v1/batches/{job}"))["status"] == "completed":
                return

    async def run_one(number: int, seconds: float) -> None:
        await asyncio.gather(farm.work(f"polled-{number}", seconds), poll(f"polled-{number}"))

    await _run_all(farm, run_one)
    return len(farm.asked_at)


async def _work(farm: Farm, sidecars: list[Daemon], hook_url: str, loss: float) -> float:
    """Returns how many ticks after its SLA the latest job ended."""
    chance, names = random.Random(2), [f"job-{loss}-{number}" for number in range(JOBS)]
    lost, doubled = (set(chance.sample(range(JOBS), round(JOBS * part))) for part in (loss, DOUBLED))

    async def run_one(number: int, seconds: float) -> None:
        job = {"provider": "openai", "id": names[number]}
        await _call(farm, "POST", f"{sidecars[number % len(sidecars)].url}/v1/jobs", json=job)
        await farm.work(names[number], seconds, 0 if number in lost else 1 + (number in doubled), hook_url)

    await _run_all(farm, run_one)
    url = sidecars[-1].url
    while (await _call(farm, "GET", f"{url}/v1/jobs?state=open&limit=1"))["jobs"]:
        await asyncio.sleep(TICK_SECONDS)
    await asyncio.sleep(2 * TICK_SECONDS)  # for a second event, if there were one
    ends = Counter(it["data"]["id"] for it in await _all(farm, f"{url}/v1/events?types=sidecar.job.*", "events"))
    if ends != Counter(names):
        raise BenchmarkError(f"{JOBS} jobs ended in {ends.total()} events, for {len(ends)} of them.")
    jobs = await _all(farm, f"{url}/v1/jobs?state=ended", "jobs")
    late = max(datetime.fromisoformat(job["ended_at"]) - datetime.fromisoformat(job["sla_at"]) for job in jobs)
    return late.total_seconds() / TICK_SECONDS


async def _all(farm: Farm, url: str, plural: str) -> list[Any]:
    items, cursor = [], ""
    while cursor is not None and (page := await _call(farm, "GET", f"{url}&limit=500&cursor={cursor}"))[plural]:
        items, cursor = items + page[plural], page["cursor"]
    return items


async def _call(farm: Farm, method: str, url: str, **options: Any) -> Any:
    async with farm.session.request(method, url, raise_for_status=True, **options) as reply:
        return await reply.json()


def _most_in_a_tick(times: list[float]) -> int:
    return max((bisect_left(times, start + TICK_SECONDS) - index for index, start in enumerate(times)), default=0)
