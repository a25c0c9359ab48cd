import pytest

from tests.jobs.calls import start
from tests.jobs.provider import standing_in


@pytest.fixture
async def provider():
    async with standing_in() as provider:
        yield provider


@pytest.fixture
async def sidecar(fleet, provider):
    """With every kind of provider, and an ingress."""
    return await start(fleet, provider)
