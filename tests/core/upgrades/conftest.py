import pytest

from sidecar.features import FEATURES
from tests.core.upgrades.counter import COUNTER
from tests.harness.waiting import eventually
from tests.release.releases import FORMAT_1


@pytest.fixture
async def fleet(own_fleet):
    return own_fleet


@pytest.fixture
def current(fleet):
    """Starts a sidecar with a feature that needs format 2. It hardly ticks, so that no tick makes up for a fault."""
    return lambda agent="current", **settings: fleet.start(
        agent, features=[*FEATURES, COUNTER], **{"tick": 3600, **settings}
    )


@pytest.fixture
def released(fleet):
    async def start(ready=True, **settings):
        elder = await fleet.spawn("elder", tree=FORMAT_1.tree, ready=ready, **settings)

        async def is_present():  # which takes its first tick
            return "elder" in [it["name"] for it in (await elder.get("/v1/agents")).ok()["agents"]]

        if ready:
            await eventually(is_present)
        return elder

    return start
