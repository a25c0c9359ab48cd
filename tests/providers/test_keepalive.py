"""A NAT forgets a connection that is long silent, unless TCP probes it."""

import asyncio
import socket

import psutil
import pytest

from tests.harness.waiting import eventually
from tests.providers.proxy.rig import CHAT, providers
from tests.providers.proxy.standin import StandIn
from tests.work.jobs.calls import register


@pytest.mark.parametrize("caller", ["proxy", "poller", "callback"])
async def test_an_outgoing_connection_is_probed_after_a_minute_of_silence(fleet, caller):
    async with StandIn() as upstream:
        upstream.stalls()
        sidecar, calling = await fleet.start(providers=providers(upstream, budget=None)), None
        if caller == "proxy":
            calling = asyncio.create_task(sidecar.post(CHAT, {}))
        elif caller == "poller":
            await register(sidecar, sla=0)
        else:
            await sidecar.subscribe(callback={"url": upstream.url})
            await sidecar.publish()
        await eventually(lambda: upstream.seen)

        port = int(upstream.url.rpartition(":")[2])
        (fd,) = (it.fd for it in psutil.Process().net_connections() if it.raddr and it.raddr.port == port)
        with socket.fromfd(fd, socket.AF_INET, socket.SOCK_STREAM) as connection:
            assert connection.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
            assert connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE) == 60
        if calling:
            calling.cancel()
