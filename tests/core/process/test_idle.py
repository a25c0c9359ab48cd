"""An idle sidecar makes at most 0.2 backend requests a second: 12 for each five ticks of 12 s. A journal adds 1."""

import asyncio

from sidecar.core.tasks.ticker import TICKS_PER_UPKEEP
from tests.harness.waiting import eventually
from tests.work.state.calls import count_scripts


async def test_once_its_last_work_is_on_record_it_asks_only_for_ticks_and_upkeep(fleet):
    sidecar = await fleet.start(tick=0.1)
    await sidecar.subscribe()
    await sidecar.publish()
    await sidecar.work_off()
    waiting = asyncio.create_task(sidecar.next(wait=60))
    scripts, link, asked = count_scripts(sidecar), sidecar.daemon.kernel.nats, []
    request_all = link.request_all
    link.request_all = lambda requests: asked.extend(requests) or request_all(requests)
    most = 13 if fleet.durability == "journal" else 12

    async def is_within_budget():
        scripts.clear()
        asked.clear()
        await eventually(lambda: scripts["survey"] == 2, interval=0.01)
        upkeep = scripts.total() + len(asked) - 2 * scripts["tick"]
        return scripts.keys() == {"tick", "survey"} and upkeep <= 2 * (most - 2 * TICKS_PER_UPKEEP)

    await eventually(is_within_budget)
    waiting.cancel()
