"""No tick comes to help these sidecars, so whatever wakes a waiting caller is a push or a timer."""

from contextlib import AsyncExitStack

import pytest

from tests.harness.relay import Relay, Wires
from tests.messaging.queues.flow.crowd import TRANSPORTS, Crowd


@pytest.fixture
async def sidecar(fleet):
    return await fleet.start("first", tick="1h")


@pytest.fixture
async def other(fleet):
    return await fleet.start("second", tick="1h")


@pytest.fixture
async def wires(fleet):
    async with AsyncExitStack() as stack:
        nats, redis = [await stack.enter_async_context(Relay(server)) for server in (fleet.nats, fleet.redis)]
        yield Wires(nats, redis, fleet.namespace)


@pytest.fixture(params=TRANSPORTS)
async def crowd(request, fleet):
    """Once for each way to receive, over three replicas of one agent."""
    return Crowd(request.param, [await fleet.start("replica", tick="1h") for _ in range(3)])
