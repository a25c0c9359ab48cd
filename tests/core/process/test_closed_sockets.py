"""A sidecar runs on uvloop, which raises RuntimeError for a write to a socket that its peer has just reset."""

import asyncio
from contextlib import suppress

import pytest
import uvloop

from sidecar.core.errors import BackendUnavailable
from tests.harness.faults import back_in_service
from tests.harness.fleet import Fleet


async def write_to_nats(kernel):
    kernel.nats._client._transport._io_writer.transport.abort()
    for _ in range(10):  # the library's flusher meets the closed socket first, and later writes go to it directly
        await kernel.nats.hint("unheard")
        await asyncio.sleep(0)


async def write_to_redis(kernel):
    link, outcome = kernel.redis, asyncio.get_running_loop().create_future()

    # The link takes one caller at a time, so the write is the sidecar's own next one.
    async def close_and_execute(*command):
        del link.execute
        link._connection._writer.transport.abort()
        try:
            return await link.execute(*command)
        except Exception as error:
            outcome.set_result(error)
            raise

    link.execute = close_and_execute
    with suppress(BackendUnavailable):
        await kernel.ticker.run_once()
    assert isinstance(await outcome, BackendUnavailable)


@pytest.mark.parametrize("write", [write_to_nats, write_to_redis])
def test_a_write_to_a_socket_that_has_just_closed_is_an_outage_and_no_crash(shared_backends, tmp_path, write):
    async def scenario():
        fleet = Fleet(*shared_backends, tmp_path)
        try:
            sidecar = await fleet.start()
            await write(sidecar.daemon.kernel)
            await back_in_service(sidecar)
        finally:
            await fleet.close()
            await fleet.remove_namespace()

    with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
        runner.run(scenario())
