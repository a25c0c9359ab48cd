import pytest

pytest.register_assert_rewrite("tests.ops.traces.receiver")

from tests.ops.traces.receiver import Receiver, serving  # noqa: E402


@pytest.fixture
async def receiver():
    receiver = Receiver()
    async with serving("/v1/traces", receiver.handle) as receiver.url:
        yield receiver


@pytest.fixture
async def fleet(receiver, fleet):
    """The sidecars stop before their collector does."""
    return fleet


@pytest.fixture
async def sidecar(fleet, receiver):
    return await fleet.start("first", otel=receiver.variables())


@pytest.fixture
async def other(fleet, receiver):
    return await fleet.start("second", otel=receiver.variables())
