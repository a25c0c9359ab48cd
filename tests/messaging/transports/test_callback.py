import asyncio

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from sidecar.cli.local.servers import free_port
from sidecar.core import timing
from sidecar.messaging.queues.service import Queues
from tests.harness.waiting import eventually

QUICK = {"initial": 0.01, "max": 0.01}


class Agent:
    """An agent's web server. Each call takes the next of `answers`, or else waits until it is abandoned."""

    def __init__(self):
        self.calls = asyncio.Queue()
        self.answers = []
        self.abandoned = 0
        self.probes = 0
        self.is_frozen = False
        self.thawed = asyncio.Event()
        self.closing = asyncio.Event()
        self.port = free_port()
        self.callback = {"url": f"http://127.0.0.1:{self.port}/work"}
        app = web.Application()
        app.router.add_route("*", "/{path:.*}", self._handle)
        self.server = TestServer(app, host="127.0.0.1", port=self.port)

    async def _handle(self, request):
        if request.method == "OPTIONS":
            self.probes += 1
            if self.is_frozen:
                await self.thawed.wait()
            return web.Response(status=405)
        self.calls.put_nowait(await request.json() if request.path == "/work" else request.path)
        if self.answers:
            return self.answers.pop(0)
        try:
            await self.closing.wait()
        finally:
            self.abandoned += 1
        return web.Response(status=503)

    async def called(self):
        return await asyncio.wait_for(self.calls.get(), 10)


@pytest.fixture
async def agent():
    agent = Agent()
    async with agent.server:
        yield agent
        agent.closing.set()


@pytest.mark.parametrize(
    "answer",
    [
        {"status": 204},
        {"text": "done"},
        {"text": "x" * 600_000},
        {"body": b"\xff\x00"},
        {"text": '{"ack": true}'},
        {"text": "[1]", "status": 201},
    ],
    ids=lambda answer: str(answer)[:30],
)
async def test_any_2xx_acks(sidecar, agent, answer):
    agent.answers = [web.Response(**answer)]
    await sidecar.subscribe(callback=agent.callback)

    await sidecar.publish(id="e")

    assert (await agent.called())["event"]["id"] == "e"
    await sidecar.until_status(backlog=0, in_flight=0, dead=0)


async def test_the_answer_may_be_an_ack_with_emits(sidecar, agent):
    agent.answers = [web.json_response({"ack": {"emit": [{"type": "out", "data": 7}]}})]
    await sidecar.subscribe(callback=agent.callback)
    await sidecar.subscribe("next", ["out"])

    await sidecar.publish(id="e")

    event = (await sidecar.take("next"))["event"]
    assert (event["cause"], event["data"]) == ("e", 7)


@pytest.mark.parametrize(
    ("answer", "error"),
    [
        ({"status": 500, "text": "boom"}, "500. boom"),
        ({"status": 307, "headers": {"Location": "/elsewhere"}}, "307"),
        ({"text": '{"ack": {"emits": []}}'}, "'emits'"),
        ({"text": '{"ack": {"emit": [{"type": "out", "data": NaN}]}}'}, "NaN"),
    ],
    ids=["error", "redirect", "bad-ack", "ack-that-is-not-json"],
)
async def test_other_answers_nack_and_say_why(sidecar, agent, answer, error):
    agent.answers = [web.Response(**answer)]
    await sidecar.subscribe(callback=agent.callback, max_attempts=1)

    await sidecar.publish()

    (letter,) = await eventually(sidecar.dead)
    assert error in letter["error"]
    assert agent.calls.qsize() == 1


async def test_429_503_and_a_refused_connection_cost_no_attempt(fleet, sidecar):
    agent = Agent()
    agent.answers = [web.Response(status=429, headers={"Retry-After": "0"}), web.Response(status=503), web.Response()]
    await sidecar.subscribe(callback=agent.callback, max_attempts=1, backoff=QUICK)
    await sidecar.publish()
    await eventually(lambda: fleet.audit("delivery.nacked"))

    async with agent.server:
        assert [(await agent.called())["attempt"] for _ in range(3)] == [1, 1, 1]
        await sidecar.until_status(backlog=0, in_flight=0, dead=0)


async def test_a_202_stays_claimed_and_takes_up_room_until_its_ack(sidecar, other, agent):
    agent.answers = [web.Response(status=202), web.Response()]
    await sidecar.subscribe(callback=agent.callback)
    await sidecar.publish_many(2)

    first = await agent.called()
    await sidecar.until_status(backlog=1, in_flight=1)
    await other.ack(first)

    assert (await agent.called())["event"]["id"] == "e1"


async def test_a_202_outlasts_its_sidecar(fleet, sidecar, other, agent):
    agent.answers = [web.Response(status=202)]
    await sidecar.subscribe(callback=agent.callback)
    await sidecar.publish()
    delivery = await agent.called()

    async def is_untied():
        async with fleet.redis_client() as redis:
            return b"held_until" not in await redis.hget(fleet.key("pointers:work"), 1)

    await eventually(is_untied)
    await sidecar.stop()

    assert await other.next() == []
    assert (await other.ack(delivery))["duplicate"] is False


async def test_every_sidecar_of_the_declaring_agent_calls_up_to_the_concurrency(fleet, sidecar, other, agent):
    await sidecar.subscribe(callback={**agent.callback, "concurrency": 2})
    await fleet.start("first")

    await other.publish_many(9)

    await eventually(lambda: agent.calls.qsize() == 4)
    held = (await other.get("/v1/deliveries")).ok()["deliveries"]
    assert [it["agent"] for it in held] == ["first"] * 4


async def test_a_call_is_abandoned_at_the_ack_timeout_unless_it_is_extended(sidecar, agent):
    await sidecar.subscribe(callback=agent.callback, ack_timeout=2)
    await sidecar.publish()

    await agent.called()
    second = await agent.called()
    (await sidecar.settle("extend", second, {"ttl": "1h"})).ok()

    assert await sidecar.next(wait=2.5) == []
    assert (second["attempt"], agent.abandoned, agent.calls.qsize()) == (2, 1, 0)


async def test_an_agent_that_hangs_gets_no_more_until_it_answers_again(sidecar, agent, monkeypatch):
    monkeypatch.setattr(timing, "SILENT_CALLBACK_SECONDS", (0.01, 0.01))
    monkeypatch.setattr("sidecar.messaging.transports.callback_post._PROBE_SECONDS", 0.1)
    agent.is_frozen = True
    await sidecar.publish_many(20)
    await sidecar.subscribe(callback={**agent.callback, "concurrency": 5}, ack_timeout=0.5, max_attempts=3)

    await eventually(lambda: agent.probes >= 5)
    assert (agent.calls.qsize(), (await sidecar.status())["backlog"]) == (5, 20)

    (await sidecar.patch("/v1/subscriptions/work", {"ack_timeout": "1m"})).ok()
    agent.answers, agent.is_frozen = [web.Response()], False
    await sidecar.until_status(backlog=14, in_flight=5, dead=0)


async def test_an_agent_that_only_answers_probes_gets_one_trial_at_a_time(sidecar, agent, monkeypatch):
    monkeypatch.setattr(timing, "SILENT_CALLBACK_SECONDS", (0.01, 0.01))
    await sidecar.publish_many(20)
    await sidecar.subscribe(callback={**agent.callback, "concurrency": 5}, ack_timeout=0.4, max_attempts=3)

    calls = [await agent.called() for _ in range(8)]

    assert [(it["event"]["id"], it["attempt"]) for it in calls[5:]] == [("e0", 2), ("e0", 3), ("e1", 2)]
    assert (await sidecar.status())["dead"] == 1


async def test_a_patch_moves_the_callback_to_its_agent_only_with_a_url(sidecar, other, agent):
    await sidecar.subscribe(callback=agent.callback)

    async def caller_after(changes):
        (await other.patch("/v1/subscriptions/work", changes)).ok()
        definitions = sidecar.daemon.services[Queues].subscriptions.definitions
        await eventually(lambda: definitions.by_name["work"].settings["max_in_flight"] == changes["max_in_flight"])
        await other.publish()
        delivery = await agent.called()
        (held,) = (await other.get("/v1/deliveries")).ok()["deliveries"]
        await other.ack(delivery)
        return held["agent"]

    assert await caller_after({"max_in_flight": 5, "callback": {"concurrency": 2}}) == "first"
    assert await caller_after({"max_in_flight": 6, "callback": agent.callback}) == "second"


async def test_a_put_moves_or_ends_the_callback(sidecar, agent):
    await sidecar.subscribe(callback={"url": f"http://127.0.0.1:{agent.port}/old"})
    agent.answers = [web.Response()]
    await sidecar.subscribe(callback=agent.callback)
    await sidecar.publish(id="pushed")
    assert (await agent.called())["event"]["id"] == "pushed"

    await sidecar.subscribe()
    await sidecar.publish(id="pulled")

    assert (await sidecar.take())["event"]["id"] == "pulled"


@pytest.mark.parametrize(
    "url",
    [
        "http://agent.invalid/",
        "http://localhost.invalid/",
        "http://127.0.0.1@agent.invalid/",
        "file:///x",
        "localhost:1",
    ],
)
async def test_a_callback_must_be_loopback(sidecar, url):
    reply = await sidecar.put("/v1/subscriptions/work", {"callback": {"url": url}})

    assert "callback.url" in reply.problem(400, "invalid_request")


async def test_a_listed_host_is_allowed(fleet):
    sidecar = await fleet.start(callback_hosts="Agent.invalid, other.invalid:8080")

    async def status(url):
        # With no types there is nothing to deliver, so nothing is called.
        return (await sidecar.put("/v1/subscriptions/work", {"callback": {"url": url}})).status

    urls = ["http://agent.invalid:1/", "http://other.invalid:8080/", "http://other.invalid/"]
    assert [await status(url) for url in urls] == [201, 200, 400]
