from contextlib import AsyncExitStack

import pytest

from tests.harness.relay import Relay, Wires


@pytest.fixture
async def fleet(own_fleet):
    """Here every test has servers of its own."""
    return own_fleet


@pytest.fixture
async def new_wires(fleet):
    async with AsyncExitStack() as stack:

        async def make():
            nats, redis = [await stack.enter_async_context(Relay(server)) for server in (fleet.nats, fleet.redis)]
            return Wires(nats, redis, fleet.namespace)

        yield make


@pytest.fixture
async def wires(new_wires):
    return await new_wires()


@pytest.fixture
async def sidecar(fleet):
    return await fleet.start("first", tick=0.2)


@pytest.fixture
async def other(fleet):
    return await fleet.start("second", tick=0.2)
