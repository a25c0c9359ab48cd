"""The public listener's limits, on a feature of two operations."""

import asyncio
import socket
import ssl

import aiohttp
import pytest
import trustme

from sidecar.api.call import Streamed
from sidecar.api.feature import Feature, Parts
from sidecar.api.http import public
from sidecar.api.operation import Listener, Operations, Requires, Tag, ok
from sidecar.api.policy.rights import PUBLIC
from sidecar.core import timing
from sidecar.core.settings import SettingsError, load_settings
from sidecar.features import FEATURES
from tests.harness.waiting import eventually

operations = Operations(Tag("toy", ""), gate=Requires.NOTHING, listeners=[Listener.PUBLIC])
ended = []


@operations("POST /size", "size", ok({}), needs=PUBLIC)
async def size(body: bytes):
    return {"size": len(body)}


@operations("GET /endless", "endless", ok({}), needs=PUBLIC)
async def endless():
    async def serve(stream):
        async with stream:
            try:
                while True:
                    await stream.send(b'"%b"' % (b"x" * 2**18))
            finally:
                ended.append(stream)

    return Streamed(serve)


@operations("GET /quiet", "quiet", ok({}), needs=PUBLIC)
async def quiet():
    async def serve(stream):
        async with stream:
            await asyncio.Event().wait()

    return Streamed(serve)


def build():
    return Parts()


async def start(fleet, **settings):
    return await fleet.start_public(features=[*FEATURES, Feature("toy", build, [operations])], **settings)


async def connect(sidecar, request=b""):
    reader, writer = await asyncio.open_connection(*sidecar.daemon.public_address)
    writer.write(request)
    return reader, writer


async def test_it_serves_nothing_of_the_api_and_limits_size_and_time(fleet, monkeypatch):
    sidecar = await start(fleet, api_token="secret")
    token = {"Authorization": "Bearer secret"}
    for path in ("/v1/events", "/v1/runs/a/output", "/mcp", "/ui/", "/metrics", "/readyz", "/openapi.json", "/hooks/a"):
        (await sidecar.public.get(path, headers=token)).problem(404)
    (await sidecar.post("/size")).problem(404)
    assert (await sidecar.public.post("/size", b"x" * 2**20)).ok() == {"size": 2**20}

    async def answer_to(request):
        reader, writer = await connect(sidecar, request)
        answer = await asyncio.wait_for(reader.readline(), 15)
        writer.close()
        return answer[9:12]

    head = b"POST /size HTTP/1.1\r\nHost: a\r\n"
    assert await answer_to(head + b"Content-Length: 1048577\r\n\r\n") == b"413"
    assert await answer_to(head + b"Transfer-Encoding: chunked\r\n\r\n100001\r\n" + b"x" * 0x100001) == b"413"
    assert await answer_to(head + b"Long: " + b"x" * 9000 + b"\r\n\r\n") == b"400"
    monkeypatch.setattr(timing, "STRANGER_BODY_SECONDS", 0.1)
    assert await answer_to(head + b"Content-Length: 9\r\n\r\n{") == b"408"

    monkeypatch.setattr(timing, "STRANGER_CONNECTION_SECONDS", 2)
    waiting, patient = await connect(sidecar, b"GET /quiet HTTP/1.1\r\nHost: a\r\n\r\n")
    await waiting.readuntil(b": keep-alive\n\n\r\n")
    _, stalled = await connect(sidecar, b"GET /endless HTTP/1.1\r\nHost: a\r\n\r\n")
    assert await answer_to(head) == b""
    await eventually(lambda: ended)
    assert not waiting.at_eof(), "a stream that is read outlasts the deadline"
    patient.close()
    stalled.close()


async def test_open_requests_and_rates_are_limited_for_each_client(fleet):
    limits = {"public_connections": 3, "public_client_connections": 2, "public_rate": 1}
    sidecar = await start(fleet, public_proxies=1, **limits)

    def of(client):
        return {"X-Forwarded-For": client}

    async def refusal(client):
        reply = await sidecar.public.post("/size", headers=of(client))
        return reply.status == 429 and int(reply.headers["Retry-After"]) >= 1 and reply.problem(429)

    def stream(client):
        return sidecar.public.session.get(f"{sidecar.public.url}/quiet", headers=of(client))

    async with stream("2001:db8::1"), stream("[2001:db8::2]:80"):
        assert "2 requests open" in await refusal("192.0.2.9, 2001:db8::3")
        async with stream("192.0.2.1"):
            assert "as many open requests" in await refusal("192.0.2.2")
            (await sidecar.get("/readyz")).ok()

        async def has_room():
            return not await refusal("192.0.2.3")

        await eventually(has_room)

    # What a client puts before the proxy's entry makes it no other client.
    refusals = await asyncio.gather(*(refusal(f"198.51.100.{number}, 192.0.2.4") for number in range(12)))
    assert sum("1 requests a second" in (it or "") for it in refusals) >= 6
    assert not await refusal("192.0.2.5")


async def test_silent_connections_make_way_also_amid_a_handshake(fleet, tmp_path, monkeypatch):
    monkeypatch.setattr(public, "IDLE_CONNECTIONS", 4)
    monkeypatch.setattr(timing, "SECRET_CHECK_SECONDS", 0.05)
    first, second, file = trustme.CA(), trustme.CA(), tmp_path / "server.pem"
    first.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(file)
    sidecar = await start(fleet, public_tls_cert=file)

    async def is_trusted_by(authority):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        authority.configure_trust(context)
        try:
            async with sidecar.public.session.post(f"https://{sidecar.daemon.public_address}/size", ssl=context) as it:
                return it.ok
        except aiohttp.ClientConnectorCertificateError:
            return False

    # All are made before the listener has a turn.
    silent = [socket.create_connection(sidecar.daemon.public_address) for _ in range(10)]
    assert await is_trusted_by(first)

    def is_closed(connection):
        connection.setblocking(False)
        try:
            return connection.recv(1) == b""
        except BlockingIOError:
            return False

    assert [is_closed(it) for it in silent] == [True] * 7 + [False] * 3
    for connection in silent:
        connection.close()

    second.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "new.pem")
    (tmp_path / "new.pem").replace(file)
    await eventually(lambda: is_trusted_by(second))


async def test_only_pages_of_the_listed_origins_may_read(fleet):
    origins = " HTTPS://App.example:443/ , http://localhost:3000"
    sidecar = await start(fleet, public_origins=origins, public_url="https://agents.example/fleet/")

    for origin in ("https://app.example", "http://localhost:3000", "https://agents.example", sidecar.public.url):
        reply = await sidecar.public.get("/nothing", headers={"Origin": origin})
        assert (reply.status, reply.headers["Access-Control-Allow-Origin"]) == (404, origin)
    for origin in ("http://app.example", "https://app.example.org", "null"):
        reply = await sidecar.public.post("/size", headers={"Origin": origin})
        assert "SIDECAR_PUBLIC_ORIGINS" in reply.problem(403)
        assert "Access-Control-Allow-Origin" not in reply.headers


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("ORIGINS", "app.example"),
        ("ORIGINS", "https://app.example/chat"),
        ("ORIGINS", "https://*.example"),
        ("URL", "agents.example"),
        ("URL", "https://me:hush@agents.example"),
        ("URL", "https://agents.example/?a"),
        ("RATE", "0"),
    ],
)
def test_a_bad_setting_is_named(name, value):
    with pytest.raises(SettingsError, match=f"SIDECAR_PUBLIC_{name}") as refusal:
        load_settings({f"SIDECAR_PUBLIC_{name}": value}, {}, pytest.fail)
    assert "hush" not in str(refusal.value)
