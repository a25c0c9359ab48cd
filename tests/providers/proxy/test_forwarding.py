import asyncio
import gzip
import hashlib
import logging
from contextlib import suppress

import aiohttp
import psutil
import pytest
from aiohttp import web

from tests.harness.client import Client
from tests.harness.waiting import eventually
from tests.providers.proxy.rig import CHAT, KEY, providers
from tests.providers.proxy.standin import StandIn, begin_stream

GENERIC = "/v1/proxy/generic"


async def test_the_method_path_and_query_arrive_as_they_were_sent(rig):
    sidecar = await rig.start(base_url=f"{rig.upstream.url}/base")
    async with StandIn() as elsewhere:
        host = elsewhere.url.removeprefix("http://")
        targets = ["/a%2Fb/%7e;x/..a/%0A?q=a+b%20c&q=%ff&&flag", f"//{host}/x", f"/@{host}", f"/{elsewhere.url}/", "/"]
        calls = list(zip(["GET", "PUT", "PATCH", "DELETE", "OPTIONS"], targets, strict=True))
        for method, target in calls:
            (await sidecar.call(method, GENERIC + target)).ok()

        assert elsewhere.seen == []
    assert [(seen.method, seen.target) for seen in rig.upstream.seen] == [(m, f"/base{t}") for m, t in calls]


async def test_bad_calls_are_refused_before_anything_is_sent(rig):
    sidecar = await rig.start()

    for path in ("/../x", "/a/..", "/./x", "/%2e%2E/x", "/a%2f..%2fx", "/%252e%252e/x", "/a%5c..%5cx", "/..;/x"):
        assert "'..'" in (await sidecar.get(GENERIC + path)).problem(400)
    for name in ("Sidecar-Priority", "Sidecar-Wait", "Sidecar-Job"):
        assert name in (await sidecar.post(CHAT, headers={name: "soon"})).problem(400)
    assert "no budget" in (await sidecar.post(CHAT, headers={"Sidecar-Budget": "other"})).problem(400)
    assert "no provider" in (await sidecar.get("/v1/proxy/nobody/v1/models")).problem(404)
    assert "TRACE" in (await sidecar.call("TRACE", CHAT)).problem(400)
    (await sidecar.post(CHAT, headers={"Origin": "https://example.com"})).problem(403)

    assert rig.upstream.seen == []
    assert (await rig.budget())["remaining"] == rig.limits


async def test_only_end_to_end_headers_cross_and_none_is_added(rig):
    sidecar = await rig.start(api_key=None)
    rig.upstream.answers(201, {}, {"X-Request-Id": "r1", "Connection": "X-Hop", "X-Hop": "1", "Sidecar-Job-Id": "x"})
    headers = {"Connection": "X-Hop", "X-Hop": "1", "TE": "trailers", "Sidecar-Any": "1", "Authorization": "Bearer own"}
    unwanted = ("Accept", "Accept-Encoding", "Content-Type", "User-Agent")

    async with sidecar.session.post(
        sidecar.url + CHAT, data=b"{}", headers=headers, skip_auto_headers=unwanted
    ) as reply:
        assert (reply.status, reply.headers["X-Request-Id"]) == (201, "r1")
        assert not {"X-Hop", "Sidecar-Job-Id"} & set(reply.headers)

    host = rig.upstream.url.removeprefix("http://")
    assert dict(rig.upstream.seen[0].headers) == {"Host": host, "Authorization": "Bearer own", "Content-Length": "2"}


async def test_redirects_are_not_followed_and_cookies_not_kept(rig):
    sidecar = await rig.start(base_url=rig.upstream.url.replace("127.0.0.1", "localhost"))
    rig.upstream.answers(307, {}, {"Location": "/moved", "Set-Cookie": "session=1"})

    for _ in range(2):
        async with sidecar.session.get(f"{sidecar.url}{GENERIC}/x", allow_redirects=False) as reply:
            assert (reply.status, reply.headers["Location"]) == (307, "/moved")

    assert [(seen.target, seen.headers.get("Cookie")) for seen in rig.upstream.seen] == [("/x", None)] * 2


async def test_replies_without_a_body_pass(rig):
    sidecar = await rig.start()
    head = await sidecar.call("HEAD", f"{GENERIC}/x")
    rig.upstream.answers(204, b"")

    assert (head.status, head.headers["Content-Length"]) == (200, "2")
    assert (await sidecar.delete(f"{GENERIC}/x")).status == 204


@pytest.mark.parametrize(("key", "query"), [(KEY, "alt=sse"), (None, "key=own&alt=sse")])
async def test_a_key_in_geminis_query_gives_way_to_the_configured_one(rig, key, query):
    sidecar = await rig.start(api_key=key)

    (await sidecar.get("/v1/proxy/gemini/v1beta/models?key=own&alt=sse")).ok()

    (seen,) = rig.upstream.seen
    assert (seen.target, seen.headers.get("x-goog-api-key")) == (f"/v1beta/models?{query}", key)


async def test_a_caller_can_send_its_own_key_beside_the_api_token(rig):
    sidecar = await rig.start(sidecar={"api_token": "to+ken"}, api_key=None)
    caller = Client(sidecar.url, headers={"x-api-key": "to+ken", "Authorization": "Bearer own"})

    async with caller.session:
        (await caller.get(f"{GENERIC}/x?key=to%2Bken&a=1")).ok()
        (await caller.get("/v1/budgets")).problem(401)

    (seen,) = rig.upstream.seen
    assert (seen.target, seen.headers["Authorization"], "x-api-key" in seen.headers) == ("/x?a=1", "Bearer own", False)


async def test_compressed_bodies_pass_byte_for_byte(rig):
    sidecar = await rig.start()
    asked, answered = gzip.compress(b'{"model": "zipped"}'), gzip.compress(b"{}")
    rig.upstream.answers(200, answered, {"Content-Encoding": "gzip"})
    headers = {"Content-Encoding": "gzip", "Accept-Encoding": "gzip, br, zstd"}

    async with sidecar.session.post(sidecar.url + CHAT, data=asked, headers=headers, auto_decompress=False) as reply:
        assert (await reply.read(), reply.headers["Content-Encoding"]) == (answered, "gzip")

    (seen,) = rig.upstream.seen
    assert (seen.body, seen.headers["Content-Encoding"], seen.headers["Accept-Encoding"]) == (asked, "gzip", "gzip")
    assert rig.records[0].model == "zipped"


async def test_the_rest_of_the_api_still_reads_compressed_bodies(sidecar):
    body, zipped = gzip.compress(b'{"type": "a", "data": "%b"}' % (b"x" * 200_000)), {"Content-Encoding": "gzip"}

    (await sidecar.post("/v1/events", body, headers=zipped)).ok(202)
    (await sidecar.post("/v1/events", body[:-9], headers=zipped)).problem(400)
    stored = (await sidecar.post("/v1/artifacts", body, headers=zipped)).ok(201)

    assert hashlib.sha256(gzip.decompress(body)).hexdigest() in stored["uri"]


async def test_each_piece_crosses_before_the_next_is_made(rig):
    sidecar = await rig.start()
    outgoing = asyncio.Queue()

    async def echo(request):
        response = await begin_stream(request)
        async for piece in request.content.iter_any():
            await response.write(piece)
        return response

    async def body():
        while piece := await outgoing.get():
            yield piece

    rig.upstream.handler, rig.upstream.reads_body = echo, False
    outgoing.put_nowait(b"one")
    async with sidecar.session.post(f"{sidecar.url}{GENERIC}/echo", data=body()) as reply:
        for expected, following in ((b"one", b"two"), (b"two", b"")):
            assert await reply.content.readexactly(3) == expected
            outgoing.put_nowait(following)
        assert await reply.read() == b""


async def test_large_bodies_cross_in_flat_memory(fleet, upstream):
    sidecar = await fleet.spawn(providers=providers(upstream, budget=None), fresh=True)
    process, block, blocks, sizes = psutil.Process(sidecar.process.pid), b"x" * 2**20, 96, []

    async def document():
        yield b'{"input": "'
        for _ in range(blocks):
            sizes.append(process.memory_info().rss)
            yield block
        yield b'"}'

    async def mirror(request):
        received = sum([len(piece) async for piece in request.content.iter_any()])
        return web.Response(body=document(), headers={"X-Received": str(received)})

    upstream.handler, upstream.reads_body = mirror, False
    async with sidecar.session.post(sidecar.url + CHAT, data=document()) as reply:
        returned = sum([len(piece) async for piece in reply.content.iter_any()])

    assert int(reply.headers["X-Received"]) == returned == blocks * len(block) + 13
    assert max(sizes) - sizes[0] < 32 * 2**20


@pytest.mark.parametrize("pieces", [(), (b"data: 1\n\n",)], ids=["before the reply", "mid-stream"])
async def test_a_caller_that_leaves_cancels_the_call(rig, pieces):
    sidecar = await rig.start()
    rig.upstream.stalls(*pieces)
    calling = asyncio.create_task(sidecar.post(CHAT, {"max_tokens": 40}))
    await eventually(lambda: rig.upstream.seen)

    calling.cancel()

    await eventually(rig.upstream.cancelled.is_set)
    assert (await rig.spent())["output_tokens"] == 40
    assert rig.records[0].error == "caller_left"


@pytest.mark.parametrize("framing", [b"Transfer-Encoding: chunked\r\n\r\n2\r\nab\r\n", b"Content-Length: 9\r\n\r\nab"])
async def test_a_reply_that_breaks_looks_broken(rig, framing):
    sidecar = await rig.start()
    rig.upstream.hangs_up(after=b"HTTP/1.1 200 OK\r\n" + framing)

    with pytest.raises(aiohttp.ClientPayloadError):
        await sidecar.post(CHAT, {})

    assert rig.records[0].error == "provider_broke_off"


async def test_a_silent_provider_times_out(rig):
    sidecar = await rig.start(reply_timeout="200ms")

    rig.upstream.stalls()
    (await sidecar.post(CHAT, {})).problem(504, "provider_timeout")
    rig.upstream.stalls(b"data: 1\n\n")
    with pytest.raises(aiohttp.ClientPayloadError):
        await sidecar.post(CHAT, {})


async def test_not_even_a_get_on_a_kept_connection_is_repeated(rig):
    sidecar = await rig.start()
    (await sidecar.get(f"{GENERIC}/first")).ok()
    rig.upstream.hangs_up()

    (await sidecar.get(f"{GENERIC}/second")).problem(502, "provider_broke_off")

    assert [seen.target for seen in rig.upstream.seen] == ["/first", "/second"]


async def test_keys_stay_out_of_errors_logs_and_records(rig, caplog):
    caplog.set_level(logging.DEBUG, "sidecar")
    sidecar = await rig.start()
    path = f"{GENERIC}/x?key=callers-own-key"
    traceparent = f"00-{'1' * 32}-{'2' * 16}-01"

    rig.upstream.answers(401, gzip.compress(f'"Bad key {KEY}"'.encode()), {"Content-Encoding": "gzip", "X-Key": KEY})
    refused = await sidecar.get(path, headers={"traceparent": traceparent})
    rig.upstream.hangs_up(after=f"not HTTP {KEY}\r\n\r\n".encode())
    garbled = await sidecar.get(path)

    assert (refused.status, refused.json, garbled.status) == (401, "Bad key [key]", 502)
    logged = [vars(record) for record in caplog.records if record.message == "proxied a call"]
    assert [(line["status"], line["traceparent"]) for line in logged] == [(401, traceparent), (502, None)]
    everything = str([refused, garbled, rig.records, [vars(it) for it in caplog.records], await rig.fleet.audit()])
    assert KEY not in everything
    assert "callers-own-key" not in everything


async def test_an_upload_that_is_abandoned_never_looks_whole(rig):
    sidecar = await rig.start()
    endings = []

    async def read_all(request):
        try:
            endings.append(await request.content.read())
        except (asyncio.CancelledError, ConnectionError):
            endings.append("broken")
        return web.Response()

    rig.upstream.handler, rig.upstream.reads_body = read_all, False
    _, writer = await asyncio.open_connection(*sidecar.daemon.address)
    writer.write(
        f"POST {GENERIC}/x HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n".encode()
    )
    await eventually(lambda: rig.upstream.seen)
    writer.close()

    assert await eventually(lambda: endings) == ["broken"]


async def test_leaving_a_fast_stream_is_no_fault(rig):
    sidecar = await rig.start()

    async def endless(request):
        response = await begin_stream(request)
        with suppress(ConnectionError):
            while True:
                await response.write(b"data: 1\n\n")
                await asyncio.sleep(0)
        return response

    rig.upstream.handler = endless
    for _ in range(10):
        async with sidecar.session.post(sidecar.url + CHAT, data=b"{}") as reply:
            await reply.content.readexactly(90)

    await rig.spent(10)
    assert {record.error for record in rig.records} == {"caller_left"}


async def test_headers_that_are_not_utf8_do_not_fail_a_call(rig):
    sidecar = await rig.start()
    rig.upstream.hangs_up(after=b"HTTP/1.1 200 Tr\xe8s bien\r\nX-File: caf\xe9\r\nContent-Length: 2\r\n\r\nok")
    reader, writer = await asyncio.open_connection(*sidecar.daemon.address)

    writer.write(b"GET /v1/proxy/generic/x HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\nX-Name: caf\xe9\r\n\r\n")
    reply = await reader.read()
    writer.close()

    assert reply.startswith(b"HTTP/1.1 200")
    assert reply.endswith(b"\r\n\r\nok")
    assert rig.upstream.seen[0].headers["X-Name"].startswith("caf")


async def test_a_refusal_reaches_a_caller_that_is_still_uploading(rig):
    sidecar = await rig.start({"requests": 5})
    rig.upstream.answers(413, {"error": "too large"})
    rig.upstream.reads_body = False

    assert (await sidecar.post(CHAT, b"x" * 2**23)).ok(413) == {"error": "too large"}


async def test_a_drain_waits_for_calls_under_way(rig):
    sidecar = await rig.start()
    rig.upstream.stalls()
    calling = asyncio.create_task(sidecar.post(CHAT, {}))
    await eventually(lambda: rig.upstream.seen)

    draining = asyncio.create_task(sidecar.daemon.drain())
    assert not (await asyncio.wait([draining], timeout=0.3))[0]
    calling.cancel()
    await asyncio.wait_for(draining, 10)


async def test_a_malformed_chunk_ends_the_call_and_a_malformed_header_is_dropped(rig):
    sidecar = await rig.start(reply_timeout="300ms")

    async def garbles(request):
        request.transport.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n")
        await asyncio.sleep(0.1)
        request.transport.write(b"zz\r\n")
        await asyncio.Event().wait()

    rig.upstream.handler = garbles
    with pytest.raises(aiohttp.ClientPayloadError):
        await asyncio.wait_for(sidecar.post(CHAT, {}), 10)

    rig.upstream.hangs_up(after=b"HTTP/1.1 200 OK\r\nX-Odd: a\x01b\r\nContent-Length: 2\r\n\r\n{}")
    reply = await sidecar.post(CHAT, {})
    assert (reply.status, "X-Odd" in reply.headers) == (200, False)
