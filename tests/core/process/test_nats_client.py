"""The private members of nats-py that the link and the doctor rest on. Run these before raising its upper bound."""

import asyncio
import inspect

import pytest
from nats.aio.client import Client

from sidecar.core.nats.link import _Client

OVERRIDES = [name for name in vars(_Client) if name.startswith("_") and not name.startswith("__")]


@pytest.mark.parametrize("name", OVERRIDES)
def test_a_method_that_we_override_is_still_there_and_still_called(name):
    ours, theirs = getattr(_Client, name), getattr(Client, name)

    assert list(inspect.signature(ours).parameters) == list(inspect.signature(theirs).parameters)
    assert inspect.iscoroutinefunction(ours) == inspect.iscoroutinefunction(theirs)
    assert f"self.{name}(" in inspect.getsource(Client)


async def test_a_connected_client_still_has_the_attributes_that_we_use(fleet):
    client = Client()
    await client.connect(fleet.nats.url, allow_reconnect=False)
    try:
        await client.publish("buffered", b"x")

        assert client._pending_data_size == sum(map(len, client._pending)) > 0
        assert client._err is None
        assert client._server_info["port"] == fleet.nats.port
        assert isinstance(client._transport._io_writer.transport, asyncio.WriteTransport)
    finally:
        await client.close()
