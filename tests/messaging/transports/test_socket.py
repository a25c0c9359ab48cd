"""What only the socket has. Its operations are tested with those of HTTP; see `OVER_BOTH` in tests/conftest.py."""

import asyncio
import json
import socket as sockets
from contextlib import asynccontextmanager

import aiohttp
import pytest
from websockets.client import ClientProtocol
from websockets.uri import parse_uri

from sidecar.core import timing
from sidecar.messaging.transports.sockets import Sockets
from tests.harness.relay import Relay, script
from tests.harness.sockets import Socket, items_in
from tests.harness.waiting import eventually

pytestmark = pytest.mark.transport("http")  # the sidecar's own client looks on from outside

NEXT = "/v1/subscriptions/work/next"


def call(id, method, path, body=None, **more):
    return {"id": id, "method": method, "path": path, **({} if body is None else {"body": body}), **more}


async def ask(socket, method, path, body=None, headers=None):
    status, _, reply = await socket.call(method, path, body and json.dumps(body).encode(), headers)
    return status, json.loads(reply)


async def take(socket, query="wait=10", headers=None):
    status, reply = await ask(socket, "POST", f"{NEXT}?{query}", headers=headers)
    assert status == 200, reply
    return reply["deliveries"]


def is_waiting(sidecar):
    return bool(sidecar.daemon.kernel.waiters.topics())


def open_sockets(sidecar):
    return len(sidecar.daemon.services[Sockets]._open)


@asynccontextmanager
async def never_reading(sidecar):
    """A way to send frames on a connection that reads nothing after its handshake."""
    loop, protocol = asyncio.get_running_loop(), ClientProtocol(parse_uri("ws://localhost/v1/socket"))
    with sockets.socket() as connection:
        connection.setblocking(False)
        await loop.sock_connect(connection, ("127.0.0.1", int(sidecar.url.rpartition(":")[2])))
        protocol.send_request(protocol.connect())
        await loop.sock_sendall(connection, b"".join(protocol.data_to_send()))
        protocol.receive_data(await loop.sock_recv(connection, 4096))

        async def send(frame):
            protocol.send_text(json.dumps(frame).encode())
            await loop.sock_sendall(connection, b"".join(protocol.data_to_send()))

        yield send


async def test_a_frames_calls_are_answered_together_and_payloads_keep_their_bytes(sidecar):
    data = '{"n": 1.10,  "big": 123456789012345678901234567890, "e": "\\u00e9é"}'
    event = f'{{"type": "job.ready", "data": {data}}}'
    await sidecar.subscribe()
    async with sidecar.session.ws_connect(f"{sidecar.url}/v1/socket") as raw:

        async def exchange(frame):
            await raw.send_str(frame)
            return await raw.receive_str(timeout=20)

        together = await exchange(json.dumps([call(id, "get", "/livez") for id in (1, "1", -(10**30))]))
        publish = call(1, "POST", "/v1/events", "EVENT", headers={"idempotency-key": " k"})
        published = await exchange(json.dumps(publish).replace('"EVENT"', event))
        taken = await exchange(json.dumps(call(1, "POST", NEXT) | {"body": None}))

    assert [(it.id, it.status) for it in items_in(together)] == [(1, 200), ("1", 200), (-(10**30), 200)]
    reply = {"id": "k", "sequence": "0000000000000001", "duplicate": False}
    assert json.loads(published) == {"id": 1, "status": 202, "body": reply}
    assert data in taken


async def test_what_it_cannot_read_or_carry_is_refused_by_name_and_spoils_nothing_else(sidecar):
    await sidecar.subscribe()
    socket = await Socket.open(sidecar)
    refused = [
        (call(1, "POST", "/v1/events", {"type": "job.x", "data": "\ud83d"}), 400, "half of a surrogate pair"),
        (call(2, "POST", "/v1/events", {"type": "job.x", "data": float("nan")}), 400, "NaN"),
        (call(3, "GET", "/livez", bdy=1), 400, "'bdy'"),
        ({"id": 4, "method": "GET"}, 400, "'path'"),
        (call(5, "GET", "/v1/subscriptions/work/stream"), 400, "HTTP request of its own"),
        (call(6, "GET", "/v1/socket"), 400, "HTTP request of its own"),
        (call(7, "POST", "/v1/artifacts"), 400, "HTTP request of its own"),
        (call(8, "POST", "/v1/proxy/openai/v1/responses"), 400, "HTTP request of its own"),
        (call(9, "GET", "/ui"), 400, "HTTP request of its own"),
        (call(10, "GET", "/v1/nothing"), 404, "no route"),
        (call(11, "DELETE", "/v1/events"), 405, "takes GET, POST"),
        (call(12, "GET", "/v1/subscriptions/%ff"), 400, "not UTF-8"),
        (call(13, "POST", "/v1/events", "x" * 2**24), 413, "16 MiB"),
        (call(14, "GET" * 100, "/livez"), 400, "'method'"),
        (call(1.5, "GET", "/livez"), 400, "'id'"),
    ]

    await socket.send(
        [*(it for it, _, _ in refused), call("good", "POST", "/v1/events", {"type": "job.x"}, cancel=None)]
    )
    replies = {it.id: it for it in [await socket.receive() for _ in range(len(refused) + 1)]}

    assert replies["good"].status == 202
    for sent, status, words in refused:
        reply = replies[None if sent["id"] == 1.5 else sent["id"]]
        assert (reply.status, words in json.loads(bytes(reply.body))["detail"]) == (status, True), bytes(reply.body)
    publish = json.dumps(call(1, "POST", "/v1/events", {"type": "job.x"}))
    for frame, status in ((f"[{publish}", 400), ("[" * 10**5, 400), (f"[{','.join([publish] * 10_001)}]", 413)):
        await socket.send(frame)
        reply = await socket.receive()
        assert (reply.id, reply.status) == (None, status)
    await socket.connection.send_bytes(publish.encode())
    assert (await socket.receive()).status == 400
    assert len(await take(socket, "max=9")) == 1
    assert "WebSocket" in (await sidecar.get("/v1/socket")).problem(400)


async def test_it_has_the_guards_of_http_and_a_replaced_token_stops_its_calls(fleet, tmp_path, monkeypatch):
    monkeypatch.setattr(timing, "SECRET_CHECK_SECONDS", 0.05)
    (token := tmp_path / "token").write_text("old")
    sidecar = await fleet.start(api_token_file=token)
    old, new = {"Authorization": "Bearer old"}, {"Authorization": "Bearer new"}
    for headers, status in (({}, 401), (new, 401), (old | {"Origin": "https://example.com"}, 403)):
        with pytest.raises(aiohttp.WSServerHandshakeError) as refusal:
            await Socket.open(sidecar, headers=headers)
        assert refusal.value.status == status
    socket = await Socket.open(sidecar, headers=old)

    async def is_refused():
        return (await ask(socket, "GET", "/v1/agents"))[0] == 401

    assert not await is_refused()
    token.write_text("new")
    await eventually(is_refused)
    assert (await ask(socket, "GET", "/v1/agents", headers=new))[0] == 200


async def test_the_call_after_a_thousand_open_ones_gets_a_429_and_cancels_are_still_read(sidecar, patient):
    await sidecar.subscribe()
    socket = await Socket.open(sidecar)

    await socket.send([call(id, "POST", f"{NEXT}?wait=60") for id in (*range(1001), 7)])

    over, repeated = await socket.receive(), await socket.receive()
    assert (over.id, over.status, over.headers) == (1000, 429, {"Retry-After": "1"})
    assert (repeated.id, repeated.status) == (None, 400)
    await eventually(lambda: is_waiting(sidecar))
    await socket.send([{"id": id, "cancel": True} for id in (*range(999), "never made")])
    assert (await ask(socket, "POST", "/v1/events", {"type": "job.ready"}))[0] == 202
    assert (await socket.receive()).id == 999
    await sidecar.publish()
    assert (await sidecar.take())["attempt"] == 1
    assert socket.unasked.empty()


async def test_its_deliveries_move_on_when_it_closes_unless_they_have_a_ttl(sidecar, other):
    await sidecar.subscribe()
    await sidecar.publish_many(4)
    socket, second = await Socket.open(sidecar), await Socket.open(sidecar)
    await take(socket)
    (own,) = await take(socket, "ttl=5m")
    moved = [await take(socket, headers={"Idempotency-Key": key}) for key in "ab"]
    assert await take(second, headers={"Idempotency-Key": "a"}) == moved[0]
    assert (await sidecar.post(NEXT, headers={"Idempotency-Key": "b"})).ok()["deliveries"] == moved[1]
    assert [(await socket.receive()).lost for _ in moved] == [{"id": it["id"], "reason": "moved"} for (it,) in moved]

    await socket.connection.close()

    again = await other.take()
    assert (again["event"]["id"], again["attempt"]) == ("e0", 2)
    assert (await other.status())["in_flight"] == 4
    assert not (await other.ack(own))["duplicate"]


async def test_a_crash_just_after_an_ack_costs_an_attempt_and_a_goodbye_does_not(sidecar, monkeypatch):
    monkeypatch.setattr(timing, "ACK_CROSSING_SECONDS", 60)
    for name, code, attempt in (("broken", None, 2), ("failed", 1011, 2), ("done", 1000, 1)):
        await sidecar.subscribe(name, types=[name])
        for _ in range(2):
            await sidecar.publish(type=name)
        socket = await Socket.open(sidecar)
        (first,) = (await ask(socket, "POST", f"/v1/subscriptions/{name}/next"))[1]["deliveries"]
        assert (await ask(socket, "POST", f"/v1/deliveries/{first['id']}/ack?next=0"))[1]["deliveries"]

        if code:
            await socket.connection.close(code=code)
        else:
            socket.connection.get_extra_info("socket").shutdown(sockets.SHUT_RDWR)

        assert (await sidecar.take(name))["attempt"] == attempt, name


async def test_open_calls_hold_only_so_many_bytes(sidecar, monkeypatch):
    monkeypatch.setattr("sidecar.api.socket.connection.SOCKET_BODY_BYTES", 1000)
    await sidecar.subscribe()
    socket = await Socket.open(sidecar)

    def padded(id, wait):
        return json.dumps(call(id, "POST", f"{NEXT}?wait={wait}", {})).replace("{}", "{" + " " * 600 + "}")

    for frame in (padded(1, 60), padded(2, 0), call(3, "GET", "/livez")):
        await socket.send(frame)
    assert [(it.id, it.status) for it in (await socket.receive(), await socket.receive())] == [(2, 429), (3, 200)]
    await socket.send({"id": 1, "cancel": True})
    for id in (4, 5):
        await socket.send(padded(id, 0))
        assert (await socket.receive()).status == 200


async def test_a_cancelled_or_expired_delivery_is_pushed_as_lost_and_a_settled_one_is_not(sidecar, other, fleet):
    await sidecar.subscribe()
    await sidecar.publish_many(3)
    socket = await Socket.open(sidecar)
    (acked,), (short,) = await take(socket), await take(socket, "ttl=1m")
    _, reply = await ask(socket, "POST", f"/v1/deliveries/{acked['id']}/ack?next=0&ttl=5m")

    await fleet.advance("61s")
    assert (await socket.receive()).lost == {"id": short["id"], "reason": "expired"}
    (await other.delete("/v1/subscriptions/work")).ok()
    assert (await socket.receive()).lost == {"id": reply["deliveries"][0]["id"], "reason": "cancelled"}


async def test_a_peer_that_answers_no_ping_is_closed(sidecar, monkeypatch):
    monkeypatch.setattr(timing, "SOCKET_PING_SECONDS", 0.2)

    async with sidecar.session.ws_connect(f"{sidecar.url}/v1/socket", autoping=False) as silent:
        kinds = [(await silent.receive(20)).type for _ in range(2)]

    assert kinds == [aiohttp.WSMsgType.PING, aiohttp.WSMsgType.CLOSED]


async def test_grants_that_wait_unread_go_back_at_no_cost_on_a_cancel_or_a_break(fleet):
    sidecar = await fleet.spawn()  # on the event loop that users have
    await sidecar.subscribe()
    await sidecar.publish_many(4, data="x" * 400_000)

    async def is_held():
        return (await sidecar.get("/v1/leases")).ok()["leases"] != []

    async def is_free():
        return not await is_held()

    async with never_reading(sidecar) as send:
        await send(call(1, "POST", f"{NEXT}?max=2"))
        await sidecar.until_status(in_flight=2)
        await send(
            [
                call(2, "POST", NEXT),
                call(3, "POST", f"{NEXT}?ttl=5m"),
                call(4, "POST", "/v1/leases/door", {"ttl": "5m"}),
            ]
        )
        await sidecar.until_status(in_flight=4)
        await eventually(is_held)
        await send({"id": 2, "cancel": True})
        await sidecar.until_status(in_flight=3)

    await sidecar.until_status(in_flight=0)
    await eventually(is_free)
    assert [it["attempt"] for it in await sidecar.next(max=9)] == [1] * 4


async def test_a_peer_that_does_not_read_holds_little_and_is_broken_off(sidecar, monkeypatch):
    (await sidecar.put("/v1/state/notes/long", {"value": "x" * 500_000})).ok()
    reads = [call(id, "GET", "/v1/state/notes/long") for id in range(40)]

    async with never_reading(sidecar) as send:
        await send(reads)
        (connection,) = sidecar.daemon.services[Sockets]._open
        await eventually(lambda: connection._sender.size > 2**24 and not connection._running)
        before = connection._sender.size
        await send([it | {"id": it["id"] + 40} for it in reads])
        await eventually(lambda: connection._sender.size > before and not connection._running)
        assert connection._sender.size - before < 40 * 500
        for _ in range(2):
            await send([0] * 10_000)
        await eventually(lambda: open_sockets(sidecar) == 0)

    monkeypatch.setattr(timing, "SOCKET_WRITE_SECONDS", 0.2)
    async with never_reading(sidecar) as send:
        await send(reads[:4])
        await eventually(lambda: open_sockets(sidecar) == 0)


async def test_a_drain_ends_its_waits_takes_its_acks_and_then_closes_it(fleet):
    sidecar = await fleet.spawn()
    await sidecar.subscribe()
    await sidecar.publish()
    socket = await Socket.open(sidecar)
    (held,) = await take(socket)
    await socket.send(call(1, "POST", f"{NEXT}?wait=60"))
    await ask(socket, "GET", "/livez")

    sidecar.terminate()

    assert json.loads(bytes((await socket.receive()).body)) == {"deliveries": []}
    assert (await ask(socket, "POST", NEXT))[1]["code"] == "draining"
    assert (await ask(socket, "POST", f"/v1/deliveries/{held['id']}/ack"))[0] == 200
    assert await sidecar.exit_code() == 0
    await socket.reading
    assert socket.connection.close_code == aiohttp.WSCloseCode.GOING_AWAY


async def test_a_claim_whose_sidecar_dies_before_the_reply_comes_back_in_seconds_by_each_of_three_ways(fleet, other):
    await other.subscribe()
    await other.publish_many(5)
    key = {"Idempotency-Key": "k"}
    async with Relay(fleet.redis) as relay:
        doomed = await fleet.spawn(redis_url=relay.url)
        socket = await Socket.open(doomed)
        got = await doomed.take()
        trap = relay.trap(script("claim"), reply=b"job.ready")
        await socket.send(
            [call(1, "POST", NEXT), call(2, "POST", f"{NEXT}?ttl=10s"), call(3, "POST", NEXT, headers=key)]
        )
        await trap.sprung()
        doomed.kill()
    assert (await other.status())["in_flight"] == 4
    restarted = await fleet.start()

    # Over the socket, the first try was tied to it. The repeat is not.
    (repeated,) = (await restarted.post(NEXT, headers=key)).ok()["deliveries"]
    await fleet.advance("11s")
    await eventually(lambda: fleet.audit("delivery.expired"))
    await fleet.advance("4s")  # the grace of a hold

    await other.until_status(in_flight=2)
    assert [it["event"]["id"] for it in await other.next(max=9)] == ["e1", "e2", "e4"]
    for delivery in (got, repeated):
        assert not (await other.ack(delivery))["duplicate"]
