from contextlib import AsyncExitStack

import pytest

from tests.providers.proxy.rig import Rig
from tests.providers.proxy.standin import StandIn


@pytest.fixture
async def upstream():
    async with StandIn() as upstream:
        yield upstream


@pytest.fixture
async def rig(upstream, fleet):
    async with AsyncExitStack() as cleanup:
        yield Rig(fleet, upstream, cleanup)


@pytest.fixture
async def own_rig(upstream, own_fleet):
    """On servers that the test may kill."""
    async with AsyncExitStack() as cleanup:
        yield Rig(own_fleet, upstream, cleanup)
