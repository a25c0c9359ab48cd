import pytest

from tests.work.spending.calls import Model


@pytest.fixture
async def model():
    async with Model() as model:
        yield model


@pytest.fixture
async def sidecar(fleet, model):
    """With no tick, so that a lost push cannot pass by reconciling."""
    sidecar = await fleet.start(tick="1h", **model.settings)
    await sidecar.subscribe()
    return sidecar
