import pytest


@pytest.fixture
async def sidecar(fleet):
    """With the subscription that tasks are sent to."""
    sidecar = await fleet.start("first")
    await sidecar.subscribe(types=[])
    return sidecar
