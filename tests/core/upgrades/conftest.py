import pytest

from sidecar.features import FEATURES
from tests.core.upgrades.counter import COUNTER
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
    return lambda **settings: fleet.spawn("elder", tree=FORMAT_1.tree, **settings)
