from contextlib import AsyncExitStack
from itertools import count

import pytest

from sidecar.cli.local.servers import NatsServer, RedisServer
from sidecar.core.namespace import Namespace
from sidecar.core.nats import streams
from tests.harness.clusters import ClusterFleet, NatsCluster


@pytest.fixture(autouse=True)
def a_slow_backup_is_still_heard(monkeypatch):
    monkeypatch.setattr(streams, "_BACKUP_ANSWER_SECONDS", 10)


@pytest.fixture
async def site(binaries, tmp_path, no_errors_logged):
    """Makes a fleet for the namespace `prod`, on new and empty servers."""
    numbers = count()
    async with AsyncExitStack() as stack:

        async def make(clustered=False, nats=(), redis=()):
            folder = tmp_path / f"site-{next(numbers)}"
            if clustered:
                nats_server = await stack.enter_async_context(NatsCluster(binaries, folder))
            else:
                nats_server = stack.enter_context(NatsServer(binaries, folder / "nats", options=nats))
            redis_server = stack.enter_context(RedisServer(binaries, folder / "redis", options=redis))
            fleet = ClusterFleet(nats_server, redis_server, folder)
            fleet.namespace = Namespace("prod")
            stack.push_async_callback(fleet.close)
            return fleet

        yield make


@pytest.fixture
def file(tmp_path):
    (tmp_path / "backups").mkdir()
    return tmp_path / "backups" / "prod.tar"
