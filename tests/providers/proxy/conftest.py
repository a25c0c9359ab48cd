from contextlib import AsyncExitStack

import pytest

from tests.providers.proxy.rig import Rig
from tests.providers.proxy.standin import StandIn


@pytest.fixture
async def upstream():
    async with StandIn() as upstream:
        yield upstream


@pytest.fixture
async def rig(upstream, fleet, patient):
    """Patient, because an SDK's first use imports for seconds, on the loop that the sidecar is on."""
    async with AsyncExitStack() as cleanup:
        yield Rig(fleet, upstream, cleanup)


@pytest.fixture
async def own_rig(upstream, own_fleet):
    """On servers that the test may kill."""
    async with AsyncExitStack() as cleanup:
        yield Rig(own_fleet, upstream, cleanup)
