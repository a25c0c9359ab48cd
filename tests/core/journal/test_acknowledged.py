"""Every feature is left in mid-flight, Redis loses that, and a new sidecar finishes it all."""

import pytest

from tests.core.journal.calls import rebuilds, rollbacks, until_in_force
from tests.harness import faults
from tests.harness.waiting import eventually
from tests.release.conftest import provider as provider
from tests.release.differences import lost
from tests.release.features import InFlight
from tests.release.operations import start_with_provider


@pytest.mark.parametrize("loss", ["everything", "its last writes", "all since before the migration"])
async def test_what_was_answered_stands_when_redis_loses(own_fleet, provider, loss):
    fleet = own_fleet
    plain = await fleet.start()
    await plain.publish("before.migration")
    if loss == "all since before the migration":
        copy = await faults.back_up(fleet.redis)
        await faults.back_in_service(plain)
    await plain.stop()
    first = await start_with_provider(fleet.spawn, provider, durability="journal")
    await until_in_force(first)
    if loss == "its last writes":
        copy = await faults.back_up(fleet.redis)
        await faults.back_in_service(first)
    work = await InFlight(first, "old").begin()

    first.kill()
    await (faults.flush_redis(fleet) if loss == "everything" else faults.restore(fleet.redis, copy))
    second = await start_with_provider(fleet.spawn, provider)

    assert list(lost(work.views, await work.views_at(second), "after the rebuild")) == []
    await work.finish(second)
    assert len(await eventually(lambda: rebuilds(second))) == 1
    assert await rollbacks(second) == []
    assert (await second.get("/v1/audit/verify")).ok()["problems"] == []
