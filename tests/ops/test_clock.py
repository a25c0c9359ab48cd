import time

import pytest

from sidecar.core.formats.times import parse_time
from sidecar.features import FEATURES
from sidecar.ops.clock import api
from sidecar.ops.clock.feature import CLOCK

DAY = 86400


@pytest.mark.durability("journal")
async def test_a_move_is_made_once_and_reaches_another_sidecar_and_what_expires(own_fleet):
    dev, plain = await own_fleet.start("dev", features=(*FEATURES, CLOCK)), await own_fleet.start("plain")

    async def advance(by, **options):
        return await dev.post("/v1/clock/advance", {"by": by}, **options)

    async def days_ahead():
        return round((await own_fleet.now() - time.time()) / DAY)

    (await plain.post("/v1/runs", {"id": "r", "deadline": "2d", "tasks": {"a": {"manual": True}}})).ok()
    token = (await plain.post("/v1/once/key", {"keep": "1d"})).ok()["token"]
    (await plain.post("/v1/once/key/done", {"token": token})).ok()

    first, again = [(await advance("3d", headers={"Idempotency-Key": "k"})).ok() for _ in range(2)]

    assert first == again
    assert round((parse_time(first["now"]) - time.time()) / DAY) == await days_ahead() == 3
    assert (await plain.get("/v1/runs/r", wait=30)).ok()["state"] == "failed"
    (await plain.post("/v1/once/key", {})).ok()

    assert [(await advance(by)).status for by in (0, "-1d", "soon", "36499d")] == [400] * 4
    assert (await plain.post("/v1/clock/advance", {"by": "1d"})).status == 404
    async with own_fleet.redis_client() as redis:
        await redis.mset({f"filler-{number}": 1 for number in range(2 * api._MOST_KEYS)})
    assert (await advance("1d")).status == 413
    assert await days_ahead() == 3


async def test_the_clock_stays_in_a_namespace_with_regions(world):
    await world.start("fra", "sin")
    dev = await world["fra"].start("dev", features=(*FEATURES, CLOCK))  # which itself knows of no region

    assert (await dev.post("/v1/clock/advance", {"by": "1d"})).status == 403
    assert await world["fra"].now() - time.time() < DAY / 2
