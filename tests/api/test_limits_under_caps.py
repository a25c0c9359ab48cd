"""Each limit of format 2 is passed at one sidecar whose memory is capped. It must refuse in time, and then work on.

Where it can, a body fills the size of a request with the smallest items, which is what costs most to read.
"""

import asyncio
import itertools
import json
import random
import sys
from asyncio.subprocess import PIPE
from contextlib import asynccontextmanager, suppress

import aiohttp
import msgspec
import nats
import psutil
import pytest
from aiohttp import web

from sidecar.cli.local.ports import free_port
from sidecar.messaging.regions.wire import Answer, Frame, Hello
from tests.harness.client import Client
from tests.harness.fleet import SIDECAR, clean_environment
from tests.harness.sockets import Socket, items_in
from tests.harness.waiting import eventually
from tests.messaging.transports.test_socket import call, never_reading
from tests.work.a2a import callers
from tests.work.mcp.calls import tool_call

pytestmark = [pytest.mark.transport("http"), pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")]

MIB = 2**20
CAP_BYTES, CAP_SECONDS = 512 * MIB, 30
MANY = "MANY"
LONG = "/v1/state/well/long"
ONE_TASK = {"a": {"to": "work"}}


def filled(body, with_, size=16 * MIB - 1000):
    """The body, with as many items in place of MANY as fit: `with_` in a list, or under distinct names if in braces."""
    if with_.startswith("{:"):
        count = size // (len(with_) + 7)
        items = "{" + ",".join(map(f'"%06x":{with_[2:-1]}'.__mod__, range(count))) + "}"
    else:
        items = "[" + f"{with_}," * (size // (len(with_) + 1)) + with_ + "]"
    return json.dumps(body).replace(f'"{MANY}"', items).encode()


def cap(pid):
    psutil.Process(pid).rlimit(psutil.RLIMIT_DATA, (CAP_BYTES, CAP_BYTES))


class Trial:
    def __init__(self, sidecar):
        self.sidecar = sidecar

    @asynccontextmanager
    async def passing(self, limit):
        try:
            async with asyncio.timeout(CAP_SECONDS):
                yield
                (await self.sidecar.put("/v1/state/well/key", {"value": limit})).ok()
        except BaseException as error:
            error.add_note(f"The limit: {limit}")
            raise

    async def refuses(self, method, path, body, status, words, **options):
        async with self.passing(f"{method} {path}: {words}"):
            detail = (await self.sidecar.call(method, path, body, **options)).problem(status)
            assert words in detail
            assert len(detail) < 1000

    async def refuses_at_last(self, send, status, words):
        """`send` gets the number of its try."""
        async with self.passing(words):
            for number in itertools.count():
                if (reply := await send(number)).status == status:
                    break
            assert words in reply.problem(status)
            assert number > 0

    @asynccontextmanager
    async def delivery(self):
        """Its path. It must still be good afterwards."""
        await self.sidecar.publish(run="plain")
        delivery = await self.sidecar.take()
        yield f"/v1/deliveries/{delivery['id']}"
        await self.sidecar.ack(delivery)

    async def fill(self, calls):
        socket = await Socket.open(self.sidecar)
        for first in range(0, len(calls), 500):
            some = [
                {"id": id, "method": "POST", "path": it[0], "body": it[1]} for id, it in enumerate(calls[first:][:500])
            ]
            await socket.send(some)
            assert {(await socket.receive()).status for _ in some} <= {200, 202}
        await socket.connection.close()


async def erasures(trial):
    await trial.refuses("POST", "/v1/erasures", filled({"spaces": MANY}, '"s"'), 400, "'spaces' has over")
    await trial.refuses("POST", "/v1/erasures", {"spaces": ["s"] * 501}, 400, "500")
    async with trial.passing("erasures under way"):
        socket = await Socket.open(trial.sidecar)
        await socket.send(
            [{"id": it, "method": "POST", "path": "/v1/erasures", "body": {"run": f"x{it}"}} for it in range(60)]
        )
        replies = [await socket.receive() for _ in range(60)]
        assert {it.status for it in replies} == {202, 429}
        assert all(b"20 erasures" in bytes(it.body) for it in replies if it.status == 429)
        await socket.connection.close()


async def steps(trial):
    async with trial.delivery() as path:
        over = f"{path}/steps/over"
        await trial.refuses("POST", over, {"result": "x" * 17 * MIB}, 413, "16 MiB")
        await trial.refuses("POST", over, filled({"all": MANY}, '"s"'), 400, "'all' has over")
        await trial.refuses(
            "POST", f"{path}/nack", filled({"forget_steps": MANY}, '"s"'), 400, "'forget_steps' has over"
        )
        waits = [{"event": {"type": "a." * it + "*"}, "suspend": False} for it in range(1, 101)]
        await trial.fill([(f"{path}/steps/w{number}", it) for number, it in enumerate(waits)])
        await trial.refuses("POST", over, {"event": {"type": "*"}}, 413, "100 arrangements")
        await trial.fill([(f"{path}/steps/g{it}", {"all": ["w0"], "suspend": False}) for it in range(100)])
        await trial.refuses("POST", over, {"any": ["w0"]}, 413, "100 open")
        await trial.fill([(f"{path}/steps/s{it}", {"result": 1}) for it in range(9800)])
        await trial.refuses("POST", over, {"result": 1}, 413, "10,000 steps")
    async with trial.delivery() as path:
        names = [f"{it:0250}" for it in range(100)]
        await trial.fill([(f"{path}/steps/{it}", {"sleep": "1d", "suspend": False}) for it in names])
        fitting = MIB // (251 * len(names) + 1)
        await trial.fill([(f"{path}/steps/g{it}", {"all": names, "suspend": False}) for it in range(fitting)])
        await trial.refuses("POST", f"{path}/steps/over", {"any": names}, 413, "1 MiB of names")


async def runs(trial):
    await trial.refuses(
        "POST", "/v1/runs", filled({"tasks": ONE_TASK, "labels": MANY}, '{:""}'), 400, "'labels' has over"
    )
    await trial.refuses(
        "POST", "/v1/runs", {"tasks": ONE_TASK, "labels": dict.fromkeys("abcdefghijklmnopq", "")}, 400, "16"
    )
    await trial.refuses("POST", "/v1/runs", {"tasks": ONE_TASK, "labels": {"k": "v" * 15 * MIB}}, 400, "256")
    (await trial.sidecar.post("/v1/runs", {"id": "deep", "tasks": ONE_TASK})).ok()
    child = {"run": {"tasks": ONE_TASK}}
    for _ in range(32):
        (await trial.sidecar.settle("steps/child", await trial.sidecar.take(), child)).ok(202)
    deepest = f"/v1/deliveries/{(await trial.sidecar.take())['id']}/steps/child"
    await trial.refuses("POST", deepest, child, 400, "32 deep")
    await trial.refuses("POST", deepest, filled({"run": {"tasks": MANY}}, "{:{}}"), 400, "tasks' has over")
    await trial.refuses("POST", "/v1/runs/deep/links", {"ttl": "31d"}, 400, "30d")


async def recordings(trial, fleet):
    async with trial.delivery() as path:
        url = f"{trial.sidecar.url}{path}/proxy/model"
        async with trial.passing("a recorded reply"), trial.sidecar.session.post(f"{url}/128") as reply:
            assert sum([len(it) async for it in reply.content.iter_any()]) == 128 * MIB
            await eventually(lambda: '"too_large"' in trial.sidecar.log_file.read_text())
        async with trial.passing("a recorded call's body"):
            headers = {"Content-Length": str(1024 * MIB + 1)}

            async def endless():
                yield bytes(4 * MIB)
                await asyncio.Event().wait()

            async with trial.sidecar.session.post(f"{url}/0", data=endless(), headers=headers) as reply:
                assert (reply.status, "1 GiB" in await reply.text()) == (413, True)
        # The count is set, since that many calls would take a minute.
        async with trial.passing("recorded calls"), fleet.redis_client() as redis:
            (key,) = await redis.keys(fleet.key("work_calls:*"))
            summary = await redis.hget(key, "")
            await redis.hset(key, "", msgspec.msgpack.encode({"count": 10_000}))
            reply = await trial.sidecar.post(f"{path}/proxy/model/1")
            assert (reply.status, len(reply.body)) == (200, MIB)
            await eventually(lambda: '"too_many"' in trial.sidecar.log_file.read_text())
            await redis.hset(key, "", summary)


async def output(trial):
    async with trial.delivery() as path:
        await trial.refuses("POST", f"{path}/output", filled(MANY, "{}"), 413, "512 KiB")
        await trial.refuses("POST", f"{path}/output", filled(MANY, "{}", 500_000), 413, "500")
        for first in range(0, 20_000, 500):
            items = [{"text": "a", "key": str(it)} for it in range(first, first + 500)]
            (await trial.sidecar.post(f"{path}/output", items)).ok()
        await trial.refuses("POST", f"{path}/output", {"text": "a", "key": "over"}, 413, "20,000 keys")


async def batches(trial):
    await trial.refuses("POST", "/v1/events", filled(MANY, "1"), 413, "may have 500")


async def schedules_and_tenants(trial):
    event = {"type": "tick"}
    await trial.refuses("PUT", "/v1/schedules/s", filled({"every": 1, "run": {"tasks": MANY}}, "{:{}}"), 413, "262144")
    await trial.refuses("PUT", "/v1/schedules/s", {"cron": "1," * 7 * MIB + "1 * * * *", "event": event}, 400, "'cron'")
    await trial.refuses("PUT", "/v1/schedules/s", {"every": "1s" * 7 * MIB, "event": event}, 400, "'every'")
    await trial.refuses("PUT", "/v1/schedules/" + "s" * 225, {"every": 1, "event": event}, 400, "224")
    await trial.refuses("PUT", "/v1/tenants/t", {"weight": 1001}, 400, "'weight'")
    await trial.refuses("POST", "/v1/runs", {"tasks": ONE_TASK, "tenant": "t" * 15 * MIB}, 400, "'tenant'")
    await trial.sidecar.subscribe("fair", ["fair"], fair={"max_backlog": 1})
    await trial.sidecar.publish("fair", tenant="t")

    async def is_full():
        return (await trial.sidecar.post("/v1/events", {"type": "fair", "tenant": "t"})).status == 429

    async with trial.passing("a tenant's backlog"):
        await eventually(is_full)


async def mcp(trial):
    await trial.refuses("POST", "/mcp", b" " * 17 * MIB, 413, "16 MiB")
    for body, words in (
        (filled(MANY, "1"), "batch"),
        (filled(tool_call("start_run", {"tasks": MANY}), "{:{}}"), "has over"),
        (filled(tool_call("put_state", {"space": "s", "key": "k", "value": MANY}), "1"), "512 KiB"),
    ):
        async with trial.passing(f"MCP: {words}"):
            reply = await trial.sidecar.post("/mcp", body)
            assert (words.encode() in reply.body, len(reply.body) < 3000) == (True, True), reply.body[:500]


async def mcp_on_stdio(trial):
    async def are_waiting():
        return (await trial.sidecar.get("/v1/leases/l")).ok()["waiting"] == 200

    (await trial.sidecar.post("/v1/leases/l", {"ttl": "1h"})).ok()
    environment = clean_environment(SIDECAR_URL=trial.sidecar.url)
    relay = await asyncio.create_subprocess_exec(*SIDECAR, "mcp", stdin=PIPE, stdout=PIPE, env=environment)
    try:
        cap(relay.pid)
        async with trial.passing("MCP's open calls on stdio"):
            for id in range(201):
                relay.stdin.write(
                    json.dumps(tool_call("acquire_lease", {"name": "l", "wait": 50}, id)).encode() + b"\n"
                )
            reply = json.loads(await relay.stdout.readline())
            assert (reply["id"], "200 requests are open" in reply["error"]["message"]) == (200, True)
            await eventually(are_waiting)
    finally:
        with suppress(ProcessLookupError):
            relay.kill()
        await relay.communicate()


async def the_public_listener(trial, public):
    await callers.offer(trial.sidecar, "offered")
    caller = callers.Caller(public, agent="offered")
    async with trial.passing("an A2A request"):
        assert "1024 KiB" in (await caller.post(b" " * (MIB + 1))).problem(413)
    for fields, words in (
        ({"parts": [{}] * 250_000}, "500"),
        ({"parts": [{"text": "x" * 300_000}]}, "512 KiB"),
        ({"messageId": "m" * 201}, "200"),
    ):
        async with trial.passing(f"A2A: {words}"):
            assert words in (await caller.error("SendMessage", message=callers.message(**fields)))["message"]
    link = f"/links/{'A' * 4000}.1.{'0' * 32}"
    async with trial.passing("a link"):
        (await public.get(link)).problem(403)
    await trial.refuses_at_last(lambda _: public.get(link), 429, "3 requests a second")


async def the_socket(trial):
    socket = await Socket.open(trial.sidecar)
    async with trial.passing("the items of a frame"):
        for frame, status in ((MANY, 413), ([MANY], 400)):
            await socket.send(filled(frame, "{}", 32 * MIB - 10).decode())
            assert (await socket.receive()).status == status
    async with trial.passing("open calls"):
        await socket.send(
            [{"id": it, "method": "POST", "path": "/v1/subscriptions/work/next?wait=60"} for it in range(1001)]
        )
        assert (await socket.receive()).status == 429
    async with trial.passing("the size of a frame"):
        with suppress(ConnectionError):
            await socket.send(" " * (32 * MIB + 1))
        await socket.reading
        # The close may be lost to the reset that the unread rest causes.
        assert socket.connection.close_code in (
            aiohttp.WSCloseCode.MESSAGE_TOO_BIG,
            aiohttp.WSCloseCode.ABNORMAL_CLOSURE,
        )


async def unread_replies(trial):
    async def has_run():
        return (await trial.sidecar.get("/v1/state/well/last")).status == 200

    connecting = trial.sidecar.session.ws_connect(f"{trial.sidecar.url}/v1/socket", max_msg_size=0)
    async with trial.passing("the replies to one frame"), connecting as connection:
        last = call("last", "PUT", "/v1/state/well/last", {"value": 1})
        await connection.send_json([*(call(id, "GET", LONG) for id in range(999)), last])
        await eventually(has_run)
        replies = {}
        while len(replies) < 1000:
            for it in items_in((await connection.receive()).data):
                replies[it.id] = it.status, len(it.body) < 1000 and b"wait to be read" in bytes(it.body)
        assert (replies["last"], set(replies.values())) == ((200, False), {(200, False), (429, True)})
    async with trial.passing("unread refusals"), never_reading(trial.sidecar) as send:
        with pytest.raises(ConnectionError):
            await send([call(id, "GET", LONG) for id in range(40)])
            while True:
                await send([0] * 10_000)
                await asyncio.sleep(0.1)


async def a_silent_socket(sidecar):
    async with sidecar.session.ws_connect(f"{sidecar.url}/v1/socket", autoping=False) as silent:
        assert [(await silent.receive()).type.name for _ in range(2)] == ["PING", "CLOSED"]


async def a_socket_that_reads_nothing(sidecar):
    async with never_reading(sidecar) as send:
        await send([call(id, "GET", LONG) for id in range(4)])
        with pytest.raises(ConnectionError):
            while True:
                await send({"id": "none", "cancel": True})  # so that it is never silent
                await asyncio.sleep(0.5)


async def full_stores(trial):
    def noise(number, size):
        return random.Random(number).randbytes(size)

    post = trial.sidecar.post
    await trial.refuses_at_last(lambda it: post("/v1/artifacts", noise(it, 2 * MIB)), 507, "ARTIFACT_MAX_BYTES")
    async with trial.delivery() as path:
        result = {"result": noise(0, 2 * MIB).hex()}
        await trial.refuses_at_last(lambda it: post(f"{path}/steps/s{it}", result), 507, "BLOB_MAX_BYTES")
    async with trial.delivery():  # which is acked although the log is full
        event = {"type": "unwanted", "data": "x" * 400_000}
        await trial.refuses_at_last(lambda _: post("/v1/events", event), 507, "LOG_MAX_BYTES")


async def regions(trial, world):
    sidecar, fleet = trial.sidecar, world["fra"]
    there = {"Sidecar-Region": "sin"}
    await trial.refuses(
        "POST", "/v1/once/k/done", {"token": "t", "result": "x" * 15 * MIB}, 413, "max_payload", headers=there
    )
    (await sidecar.put("/v1/spaces/shared", {"scope": "global"})).ok()
    async with trial.delivery() as path:
        write = {"space": "shared", "key": "k", "incr": {"n": 1}}
        await trial.refuses("POST", f"{path}/ack", {"state": [write] * 101}, 413, "100 writes")

    async with trial.passing("a remote task's inputs"):
        uri = (await sidecar.post("/v1/artifacts", bytes(8 * MIB))).ok()["uri"]
        tasks = {**ONE_TASK, "b": {"to": "work", "region": "sin", "needs": ["a"]}}
        (await sidecar.post("/v1/runs", {"id": "far", "tasks": tasks})).ok()
        await sidecar.ack(await sidecar.take(), artifacts=[uri])
        assert "too_large" in (await sidecar.get("/v1/runs/far", wait=CAP_SECONDS)).ok()["tasks"]["b"]["error"]

    world.cut("fra")
    subject = fleet.namespace.subject
    async with trial.passing("a peer's batch"), await nats.connect(fleet.nats.url) as peer:
        inbox = await peer.subscribe(subject("to.sin.test"))

        async def send(to, message):
            await peer.publish(subject(f"from.sin.{to}"), msgspec.msgpack.encode(message), inbox.subject)
            return msgspec.msgpack.decode((await inbox.next_msg(CAP_SECONDS)).data, type=Answer)

        link, sent = f"link.{(await send('link', Hello('fra', 'origin'))).instance}", []
        # Each frame is smaller than the last, so that none shows the size of the whole.
        while not (
            problem := (await send(link, Frame(len(sent), False, bytes(size := 10**6 - 1000 * len(sent))))).problem
        ):
            sent.append(size)
        assert ("too large" in problem, 255 * MIB < sum(sent) <= 256 * MIB) == (True, True), problem

    async def is_full():
        reply = await sidecar.post("/v1/events", {"type": "news", "data": "x" * 400_000})
        return reply.status != 202 and reply.problem(507)

    async with trial.passing("what is held for a peer"):
        assert "sin" in await eventually(is_full)
    world.heal()
    await world.settle()


async def test_a_capped_sidecar_refuses_what_passes_a_limit_and_stays_well(patient, own_world, aiohttp_server):
    async def answer(request):
        response = web.StreamResponse(headers={"Content-Length": str(int(request.match_info["size"]) * MIB)})
        await response.prepare(request)
        for _ in range(int(request.match_info["size"])):
            await response.write(bytes(MIB))
        return response

    app = web.Application()
    app.router.add_post("/{size}", answer)
    model = {"kind": "openai", "base_url": f"http://127.0.0.1:{(await aiohttp_server(app, host='127.0.0.1')).port}"}
    own_world.plan("fra", "sin", send=["news"])
    await own_world.sidecar("sin")
    settings = {
        "providers": json.dumps({"model": model}),
        "a2a_clients": json.dumps({"ada": {"token": "token-of-ada", "subscriptions": ["offered"]}}),
        "public_listen": f"127.0.0.1:{free_port()}",
        "regions__sin__max_bytes": "4MiB",
        "public_rate": 3,
        "durability": "journal",
        "journal_max_bytes": "1GiB",
        "log_max_bytes": "16MiB",
        "artifact_max_bytes": "16MiB",
        "blob_max_bytes": "48MiB",
    }
    sidecar = await own_world.spawn("fra", fresh=True, **settings)
    cap(sidecar.process.pid)
    await own_world.settle()
    await sidecar.subscribe(ack_timeout="10m")
    trial, public = Trial(sidecar), Client(f"http://{settings['public_listen']}")

    (await sidecar.put(LONG, {"value": "x" * 500_000})).ok()

    async with public.session, asyncio.TaskGroup() as group:
        # These take 30 s, and so run beside the rest.
        timeouts = [group.create_task(it(sidecar)) for it in (a_silent_socket, a_socket_that_reads_nothing)]
        for part, *more in (
            [erasures],
            [steps],
            [runs],
            [recordings, own_world["fra"]],
            [output],
            [batches],
            [schedules_and_tenants],
            [mcp],
            [mcp_on_stdio],
            [the_public_listener, public],
            [the_socket],
            [unread_replies],
            [regions, own_world],
            [full_stores],
        ):
            await part(trial, *more)
        async with asyncio.timeout(30 + CAP_SECONDS):
            await asyncio.wait(timeouts)

    assert await sidecar.is_ready()
    assert "MemoryError" not in sidecar.log_file.read_text()
