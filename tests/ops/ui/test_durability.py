"""The durability in force, a rebuild's progress and a full journal."""

import asyncio
import re

import pytest
from playwright.async_api import expect

from sidecar.core.journal.rebuilder import Rebuilder
from tests.harness import faults
from tests.ops.namespace.steps import change, fill_the_least_journal

pytestmark = pytest.mark.tools


async def test_the_fleet_follows_a_migration_and_a_journal_that_fills(own_fleet, dashboard):
    sidecar = await own_fleet.start(durability="redis", journal_max_bytes="16MiB")
    await dashboard.open(sidecar, "fleet")
    await dashboard.shows("as long as Redis keeps them")
    (await change(sidecar, "journal")).ok()
    await dashboard.shows("as long as NATS keeps it", "0% full", "of 4.8 MiB")
    await fill_the_least_journal(sidecar)
    await dashboard.shows("The journal is full")


async def test_a_rebuild_shows_its_progress(own_fleet, dashboard, monkeypatch):
    fetch, may_go_on = Rebuilder._fetch, asyncio.Event()

    async def held(*arguments):
        await may_go_on.wait()
        return await fetch(*arguments)

    sidecar = await own_fleet.start(durability="journal", tick=0.2)
    dashboard.expects_failed_requests = True
    await dashboard.open(sidecar, "fleet")
    await dashboard.says("Live")
    monkeypatch.setattr(Rebuilder, "_fetch", held)
    await faults.flush_redis(own_fleet)
    await expect(dashboard.main).to_contain_text(re.compile(r"being rebuilt from the journal: \d+%"))
    may_go_on.set()
    await dashboard.says("Live")
