import pytest

from tests.work.jobs.calls import start
from tests.work.jobs.provider import standing_in


@pytest.fixture
async def provider():
    async with standing_in() as provider:
        yield provider


@pytest.fixture
async def sidecar(fleet, provider):
    """With every kind of provider, and an ingress."""
    return await start(fleet, provider)
