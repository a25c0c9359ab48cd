"""The links to other regions."""

import re

import pytest
from playwright.async_api import expect

pytestmark = pytest.mark.tools


async def test_a_link_is_shown_through_a_cut_that_fills_it_a_remote_task_and_a_retirement(world, dashboard):
    world.plan("fra", "sin", send=["job.>"])
    fra, sin = await world.sidecar("fra", regions__sin__max_bytes="1MiB"), await world.sidecar("sin")
    (await fra.put("/v1/spaces/plans", {"scope": "global"})).ok()
    await dashboard.open(fra, "regions")
    await dashboard.shows("From fra", "connected", "The space plans is global in fra but not in sin")

    world.cut("sin")
    for _ in range(2):
        await fra.publish(data="x" * 400_000)
    await dashboard.shows("down", "KiB of 1.0 MiB", "The region sin")
    await fra.publish(data="x" * 400_000)
    await dashboard.shows("The limit is reached")
    await expect(dashboard.main.locator("[data-heading=Pending]")).to_have_text(re.compile(r"^[3-9]$"))
    await expect(dashboard.main.locator("[data-heading=Lag]")).to_have_text(re.compile(r"^[1-9]"))

    world.heal()
    await dashboard.shows("connected", "0 KiB of 1.0 MiB")

    await fra.subscribe("writer", types=[])
    await sin.subscribe("critic", types=[])
    tasks = {"check": {"to": "critic", "region": "sin"}, "write": {"to": "writer", "needs": ["check"]}}
    (await fra.post("/v1/runs", {"tasks": tasks})).ok()
    await sin.ack(await sin.take("critic"))
    await dashboard.go("fleet")
    await expect(dashboard.page.get_by_role("link", name="Agent agent@sin, in sin")).to_be_visible()

    await dashboard.go("regions")
    (await fra.post("/v1/regions/sin/retire")).ok()
    await expect(dashboard.main.locator("[data-heading=Link]")).to_have_text("retired")
