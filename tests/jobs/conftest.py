import pytest

pytest.register_assert_rewrite("tests.jobs.calls")

from tests.jobs.calls import start  # noqa: E402
from tests.jobs.provider import standing_in  # noqa: E402


@pytest.fixture
async def provider():
    async with standing_in() as provider:
        yield provider


@pytest.fixture
async def sidecar(fleet, provider):
    """With every kind of provider, and an ingress."""
    return await start(fleet, provider)
