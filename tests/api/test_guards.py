import stat
import tempfile
from pathlib import Path

import aiohttp
import pytest

from sidecar.api.http.listeners import ListenError
from sidecar.cli.local.servers import free_port
from tests.harness.client import Client


@pytest.fixture
def socket_path():
    with tempfile.TemporaryDirectory() as folder:  # short, as a socket's path must be
        yield Path(folder) / "api.sock"


async def test_a_web_page_cannot_drive_the_sidecar(sidecar):
    for headers in [
        {"Origin": "https://pages.invalid"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Host": "rebound.invalid"},
        {"Host": "127.0.0.1.rebound.invalid", "Origin": "http://127.0.0.1.rebound.invalid"},
        {"Sec-Fetch-Site": "cross-site"},
    ]:
        (await sidecar.post("/v1/events", {"type": "a"}, headers=headers)).problem(403, "forbidden")
        assert await sidecar.events() == []


async def test_loopback_hosts_and_the_own_origin_are_accepted(sidecar):
    for headers in ({"Host": "LocalHost:7400"}, {"Host": "[::1]:7400"}, {"Host": "127.0.0.2"}, {"Origin": sidecar.url}):
        (await sidecar.get("/v1/events", headers=headers)).ok()


async def test_a_token_guards_every_path_but_the_public_ones(fleet):
    sidecar = await fleet.start(api_token="s3cret")

    for authorization in ("", "Bearer wrong", "Basic s3cret", "s3cret", "Bearer é"):
        headers = {"Authorization": authorization}
        for path in ("/v1/events", "/%761/events", "/v1/nothing", "/", "/v2/events", "/uix", "/hooks/a"):
            reply = await sidecar.get(path, headers=headers)
            reply.problem(401, "unauthorized")
            assert reply.headers["WWW-Authenticate"] == "Bearer"
        (await sidecar.post("/readyz", headers=headers)).problem(401)
        for path in ("/livez", "/startupz", "/readyz", "/metrics", "/openapi.json", "/ui", "/ui/app.js"):
            assert (await sidecar.get(path, headers=headers)).status == 200, path
    (await sidecar.get("/v1/events", headers={"Authorization": "bearer s3cret", "Host": "pod.invalid"})).ok()
    (await sidecar.get("/v1/events", headers={"Origin": "https://pages.invalid"})).problem(403)


async def test_the_unix_socket_serves_the_api_for_any_host(fleet, socket_path):
    sidecar = await fleet.start(socket=socket_path)
    client = Client("http://anything", aiohttp.UnixConnector(str(socket_path)))

    async with client.session:
        await client.publish(id="e")

    assert [event["id"] for event in await sidecar.events()] == ["e"]
    assert stat.S_IMODE(socket_path.stat().st_mode) == 0o660
    with pytest.raises(ListenError, match="SIDECAR_SOCKET: another process"):
        await fleet.start(socket=socket_path)
    await sidecar.stop()
    assert not socket_path.exists()


async def test_a_killed_sidecars_socket_is_taken_over(fleet, socket_path):
    (await fleet.spawn(socket=socket_path)).kill()
    assert socket_path.is_socket()

    await fleet.start(socket=socket_path)

    client = Client("http://sidecar", aiohttp.UnixConnector(str(socket_path)))
    async with client.session:
        assert await client.is_ready()


async def test_the_ops_listener_serves_only_the_probes(fleet):
    address = f"127.0.0.1:{free_port()}"
    await fleet.start(ops_listen=address)
    ops = Client(f"http://{address}", headers={"Host": "pod.invalid"})

    async with ops.session:
        statuses = [(await ops.get(path)).status for path in ("/livez", "/startupz", "/readyz", "/v1/events")]

    assert statuses == [200, 200, 200, 404]
