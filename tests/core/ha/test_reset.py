"""A NATS server that dies with unread bytes resets its connections, rather than closing them."""

import asyncio
import os
import signal

import pytest

from tests.harness.faults import back_in_service, start
from tests.harness.waiting import eventually


@pytest.mark.parametrize("turns", [2, 3, 4])
async def test_a_sidecar_that_is_reset_with_unsent_bytes_connects_again(own_fleet, turns):
    sidecar = await own_fleet.start(tick="1h")
    await sidecar.daemon.kernel.background.finish_errands(10)
    link = sidecar.daemon.kernel.nats
    os.kill(own_fleet.nats.pid, signal.SIGSTOP)
    os.waitpid(own_fleet.nats.pid, os.WUNTRACED)
    await link.hint("unread")
    await eventually(lambda: link._client.pending_data_size == 0)
    own_fleet.nats.kill()
    # The bytes must come in the very turn of the loop in which the reset is read.
    for _ in range(turns):
        await asyncio.sleep(0)
    await link.hint("unsent")

    await sidecar.until_closed("NATS", timeout=10)
    await start(own_fleet.nats)
    await back_in_service(sidecar)
