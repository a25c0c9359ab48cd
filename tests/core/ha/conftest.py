from contextlib import AsyncExitStack

import pytest

from tests.harness.clusters import ClusterFleet


@pytest.fixture
async def fleet_on(shared_backends, binaries, tmp_path, no_errors_logged):
    """Makes a fleet on a new cluster of the given kind. The other backend is the shared single server."""
    async with AsyncExitStack() as stack:

        async def make(*, nats=None, redis=None, binaries=binaries, **options):
            cluster = await stack.enter_async_context((nats or redis)(binaries, tmp_path, **options))
            backends = (cluster, shared_backends[1]) if nats else (shared_backends[0], cluster)
            fleet = ClusterFleet(*backends, tmp_path)
            stack.push_async_callback(fleet.close)
            return fleet

        yield make
