"""What a reply grants goes back if the reply cannot be written whole."""

import asyncio
import json
import socket

import aiohttp
import pytest
from aiohttp import web

from sidecar.api.http import app
from sidecar.messaging.queues.dispatching import Dispatcher

NEXT = "/v1/subscriptions/work/next?max=30"
KEY = {"Idempotency-Key": "k"}


async def backlog(sidecar, count):
    await sidecar.subscribe()
    for number in range(count):
        await sidecar.publish(id=f"e{number}", data="x" * 400_000)


async def begin_reply(address, path, body=None, headers=None):
    """A connection on which the reply has begun, and is not read any further."""
    loop, payload = asyncio.get_running_loop(), json.dumps(body or {}).encode()
    connection = socket.socket(socket.AF_UNIX if isinstance(address, str) else socket.AF_INET)
    connection.setblocking(False)
    await loop.sock_connect(connection, address if isinstance(address, str) else tuple(address))
    fields = {"Host": "localhost", "Content-Length": len(payload), **(headers or {})}
    head = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
    await loop.sock_sendall(connection, f"POST {path} HTTP/1.1\r\n{head}\r\n".encode() + payload)
    assert await loop.sock_recv(connection, 12) == b"HTTP/1.1 200"
    return connection


@pytest.mark.parametrize("count", [2, 30])
async def test_the_deliveries_of_a_reply_that_is_broken_off_go_back_at_no_cost(fleet, count):
    sidecar = await fleet.spawn()  # on the event loop that users have
    await backlog(sidecar, count)

    with await begin_reply(("127.0.0.1", int(sidecar.url.rpartition(":")[2])), NEXT):
        assert (await sidecar.status())["in_flight"] == count

    await sidecar.until_status(in_flight=0, backlog=count)
    assert [it["attempt"] for it in await sidecar.next(max=30)] == [1] * count
    assert (await sidecar.status())["in_flight"] == count


async def test_so_they_do_on_a_unix_socket(fleet, tmp_path_factory):
    path = str(tmp_path_factory.mktemp("s") / "s")
    sidecar = await fleet.start(socket=path)
    await backlog(sidecar, 2)

    (await begin_reply(path, NEXT)).close()

    await sidecar.until_status(in_flight=0, backlog=2)


@pytest.mark.parametrize("in_batch", [False, True], ids=["ack", "acks"])
async def test_an_ack_stands_while_what_it_took_next_goes_back(sidecar, in_batch):
    await backlog(sidecar, 4)
    done = (await sidecar.take())["id"]
    path, body = ("/v1/acks?subscription=work&", [{"id": done}]) if in_batch else (f"/v1/deliveries/{done}/ack?", {})

    (await begin_reply(sidecar.daemon.address, f"{path}next=0&max=30", body, KEY)).close()

    await sidecar.until_status(in_flight=0, backlog=3)
    repeat = (await sidecar.post(f"{path}next=0&max=30", body, headers=KEY)).ok()
    assert [it["event"]["id"] for it in repeat["deliveries"]] == ["e1", "e2", "e3"]
    assert (await sidecar.status())["in_flight"] == 3


@pytest.mark.parametrize("is_repeat_broken", [False, True], ids=["first", "repeat"])
async def test_deliveries_stay_with_the_one_of_two_like_calls_that_got_them(sidecar, monkeypatch, is_repeat_broken):
    await backlog(sidecar, 3)
    dispatcher = sidecar.daemon.services[Dispatcher]
    release, released = dispatcher.release, asyncio.Queue()

    async def noting(*ids, **options):
        released.put_nowait(await release(*ids, **options))

    monkeypatch.setattr(dispatcher, "release", noting)

    if is_repeat_broken:
        (await sidecar.post(NEXT, headers=KEY)).ok()
    with await begin_reply(sidecar.daemon.address, NEXT, headers=KEY):
        if not is_repeat_broken:
            (await sidecar.post(NEXT, headers=KEY)).ok()

    assert await asyncio.wait_for(released.get(), 10) == 0
    assert (await sidecar.status())["in_flight"] == 3


@pytest.mark.parametrize("headers", [{}, KEY], ids=["plain", "with-key"])
@pytest.mark.parametrize(
    ("path", "body"),
    [("/v1/leases/door", {"ttl": "5m"}), ("/v1/once/mail", {}), ("/v1/budgets/llm/take", {"cost": {"requests": 1}})],
    ids=["lease", "once", "budget"],
)
async def test_a_grant_goes_back_if_its_caller_leaves_just_before_the_reply(sidecar, monkeypatch, path, body, headers):
    (await sidecar.put("/v1/budgets/llm", {"limits": {"requests": {"rate": 1, "per": "7d"}}})).ok()
    watched, unheard = app.WatchedReply, []

    def too_late(answer, request, on_broken):
        unheard.append(json.loads(answer.body))
        request.transport.abort()
        return watched(answer, request, on_broken)

    with monkeypatch.context() as patch, pytest.raises(aiohttp.ClientError):
        patch.setattr(app, "WatchedReply", too_late)
        await sidecar.post(path, body, headers=headers)
    await sidecar.daemon.kernel.background.finish_errands(10)

    granted = (await sidecar.post(path, body, headers=headers)).ok()
    name = "ticket" if "ticket" in granted else "token"
    assert granted[name] != unheard[0][name]
    assert (await sidecar.post(path, body)).status in (409, 429)


async def test_a_caller_who_hangs_up_just_before_a_streams_headers_leaves_no_error_in_the_log(sidecar, monkeypatch):
    errors, prepare = [], web.StreamResponse.prepare

    async def after_a_hang_up(response, request):
        if request.path.endswith("/stream") and request.transport:
            request.transport.close()
        return await prepare(response, request)

    await sidecar.subscribe()
    monkeypatch.setattr(web.StreamResponse, "prepare", after_a_hang_up)
    monkeypatch.setattr(web.RequestHandler, "log_exception", lambda _, *words, **__: errors.append(words))

    with pytest.raises(aiohttp.ClientConnectionError):
        await sidecar.get("/v1/subscriptions/work/stream")

    assert errors == []
