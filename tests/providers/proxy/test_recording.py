"""Calls under a delivery are recorded, and a later dispatch gets them back."""

import asyncio
import gzip
import json
import random
import re
import urllib.parse
from io import BytesIO
from pathlib import Path
from types import SimpleNamespace

import aiohttp
import openai
import pytest
import requests

from tests.harness import faults
from tests.harness.waiting import eventually
from tests.ops.metrics.scraping import scrape
from tests.providers.proxy.recorded import ask, ask_all, count_calls, path, until_no_blobs
from tests.providers.proxy.rig import CHAT, HELLO, KEY, cost
from tests.providers.proxy.standin import begin_stream, messages, sse
from tests.work.archive.moves import keys, until_archived
from tests.work.runs.graphs import submit, task
from tests.work.steps.calls import again, one, states, step, suspend, until_nothing_is_kept

MIB = 2**20


def under(rig, delivery):
    rig.base_url = lambda provider: f"{rig.sidecar.url}/v1/deliveries/{delivery['id']}/proxy/{provider}"


async def listing(sidecar):
    return (await sidecar.get("/v1/runs/r/tasks/a/steps")).ok()


async def a_task(sidecar, **settings):
    await sidecar.subscribe(**settings)
    await submit(sidecar, {"a": task()})
    return await sidecar.take()


async def every_kind_of_call(rig):
    openai, anthropic, gemini = rig.openai(), rig.anthropic(), rig.gemini()
    chat = await openai.chat.completions.create(model="m", messages=HELLO)
    chunks = await openai.chat.completions.create(
        model="m", messages=HELLO, stream=True, stream_options={"include_usage": True}
    )
    texts = [chat.choices[0].message.content]
    texts.append("".join([it.choices[0].delta.content async for it in chunks if it.choices]))
    events = await openai.responses.create(model="m", input="hi", stream=True)
    texts.append([it async for it in events][-1].response.output_text)
    texts.append((await gemini.models.generate_content(model="m", contents="hi")).text)
    parts = await gemini.models.generate_content_stream(model="m", contents="hi")
    texts.append("".join([it.text async for it in parts]))
    await openai.files.create(file=("a.txt", b"the boundary is random"), purpose="batch")
    texts.append((await anthropic.messages.create(model="m", max_tokens=50, messages=HELLO)).content[0].text)
    async with anthropic.messages.stream(model="m", max_tokens=50, messages=HELLO) as stream:
        return [*texts, await stream.get_final_text()]


async def test_the_sdks_get_their_answers_again_and_nothing_is_sent_or_charged(rig):
    sidecar = await rig.start()
    delivery = await one(sidecar)
    for _ in range(2):
        under(rig, delivery)
        assert await every_kind_of_call(rig) == ["hello"] * 7
        delivery = await again(sidecar, delivery, forget="none")
    assert len(rig.upstream.seen) == 8
    assert await rig.spent(16) == cost(77, 49, requests=8)

    with pytest.raises(openai.ConflictError, match="Drop the work"):
        await rig.openai().chat.completions.create(model="m", messages=HELLO)
    assert (len(rig.upstream.seen), len(rig.records)) == (8, 17)  # it did not try again

    (await sidecar.post("/v1/budgets/llm/pause", {"for": "1h"})).ok()
    under(rig, delivery)
    assert await every_kind_of_call(rig) == ["hello"] * 7
    await sidecar.ack(delivery)
    await until_nothing_is_kept(rig.fleet)
    await until_no_blobs(rig.fleet)


async def test_the_nth_equal_request_gets_the_nth_recording_and_nothing_else_matches(rig):
    sidecar = await rig.start()
    count_calls(rig.upstream)
    delivery = await one(sidecar)
    assert await ask_all(sidecar, delivery, "a", "a", "b") == [1, 2, 3]
    assert await ask(sidecar, delivery, "a", headers={"Sidecar-Step": "s"}) == 4
    assert sorted(await asyncio.gather(*(ask(sidecar, delivery, "c") for _ in range(20)))) == list(range(5, 25))

    delivery = await again(sidecar, delivery, forget="none")
    assert await ask(sidecar, delivery, "a", rest="steps/s/proxy/openai/v1/chat/completions") == -4
    assert await ask(sidecar, delivery, "a", rest="steps/t/proxy/openai/v1/chat/completions") == 25
    assert await ask(sidecar, delivery, "a", rest="proxy/mistral/v1/chat/completions") == 26
    assert await ask(sidecar, delivery, "a", rest="proxy/openai/v1/completions") == 27
    assert await ask(sidecar, delivery, "a", version=2) == 28
    assert await ask(sidecar, delivery, "b", headers={"X-Request-Id": "7", "Authorization": "Bearer other"}) == -3
    reply = await sidecar.post(CHAT, {"model": "m", "input": "a"}, headers={"Sidecar-Delivery": delivery["id"]})
    assert (reply.json, reply.headers["Sidecar-Replayed"]) == ({"n": 1}, "true")
    assert await ask_all(sidecar, delivery, "a", "a") == [-2, 29]
    assert sorted(await asyncio.gather(*(ask(sidecar, delivery, "c") for _ in range(20)))) == list(range(-24, -4))

    await sidecar.publish()
    assert await ask(sidecar, await sidecar.take(), "a") == 30
    assert not any(name.startswith("Sidecar-") for it in rig.upstream.seen for name in it.headers)


async def test_a_bad_or_lost_delivery_and_a_missing_right_send_nothing(rig):
    everything = {"subscriptions": ["work"], "providers": ["openai"], "read": ["job.>"], "publish": ["job.>"]}
    policies = {"worker": everything, "stranger": {"providers": ["openai"]}, "idler": {"subscriptions": ["work"]}}
    worker, stranger, idler = [
        await rig.start(None, {"agent": name, "policies": json.dumps(policies)}, budget=None) for name in policies
    ]
    delivery = await one(worker)
    header = {"Sidecar-Delivery": delivery["id"]}
    assert "subscriptions" in (await stranger.post(path(delivery), {})).problem(403)
    assert "subscriptions" in (await stranger.post(CHAT, {}, headers=header)).problem(403)
    assert "providers" in (await idler.post(path(delivery), {})).problem(403)
    assert "delivery's id" in (await worker.post(CHAT, {}, headers={"Sidecar-Delivery": "e1"})).problem(404)
    assert "different" in (await worker.post(path({"id": "0" * 32}), {}, headers=header)).problem(400)
    assert "Sidecar-Step" in (await worker.post(path(delivery), {}, headers={"Sidecar-Step": "s" * 999})).problem(400)
    await worker.ack(delivery)
    for method in ("POST", "GET"):
        reply = await worker.call(method, path(delivery))
        reply.problem(409, "delivery_lost")
        assert (reply.headers["x-should-retry"], reply.json["error"]["code"]) == ("false", "delivery_lost")
    assert rig.upstream.seen == []


async def test_only_a_whole_2xx_reply_to_a_post_is_recorded(rig):
    sidecar, upstream = await rig.start(), rig.upstream
    delivery = await one(sidecar)

    def streams(*pieces):
        upstream.handler = lambda request: begin_stream(request, *pieces)

    failures = [
        lambda: upstream.answers(500, {}),
        lambda: upstream.answers(307, {}, {"Location": "/elsewhere"}),
        lambda: upstream.hangs_up(b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n{}"),
        lambda: upstream.hangs_up(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n"),
        lambda: upstream.answers(200, gzip.compress(b"{}" * 99)[:-9], {"Content-Encoding": "gzip"}),
        lambda: streams(*sse({"choices": []}, {"error": {"message": "Overloaded"}}, "[DONE]")),
        lambda: streams(*messages({"stream": True})[:-2]),
    ]
    for fail in failures:
        fail()
        options = {"json": {"model": "m", "input": "a"}, "allow_redirects": False, "auto_decompress": False}
        async with sidecar.session.post(sidecar.url + path(delivery), **options) as reply:
            await asyncio.gather(reply.read(), return_exceptions=True)
    count_calls(upstream)
    assert await ask(sidecar, delivery, "a") == 8
    assert (await sidecar.get(path(delivery))).json == {"n": 9}

    delivery = await again(sidecar, delivery, forget="none")
    assert await ask_all(sidecar, delivery, "a", "a") == [-8, 10]
    assert (await sidecar.get(path(delivery))).json == {"n": 11}


async def test_a_replay_is_uncompressed_and_has_no_key_cookie_or_rate_limit(rig):
    sidecar = await rig.start()
    delivery = await one(sidecar)
    stale = {"Set-Cookie": "a=b", "x-ratelimit-remaining-tokens": "0", "Content-Encoding": "gzip"}
    rig.upstream.answers(201, gzip.compress(f'"{KEY}"'.encode()), {"X-Request-Id": "7", **stale})
    assert (await sidecar.post(path(delivery), {})).ok(201) == KEY
    reply = await sidecar.post(path(await again(sidecar, delivery, forget="none")), {})
    assert (reply.ok(201), reply.headers["X-Request-Id"]) == ("[key]", "7")
    assert not any(name in reply.headers for name in stale)


async def test_a_replayed_creation_names_the_same_job(rig):
    sidecar = await rig.start()
    delivery = await one(sidecar)
    for _ in range(2):
        reply = await sidecar.post(path(delivery, "proxy/openai/v1/batches"), {}, headers={"Sidecar-Job": "true"})
        assert reply.ok()["id"] == reply.headers["Sidecar-Job-Id"] == "batch_1"
        delivery = await again(sidecar, delivery, forget="none")
    assert [it.method for it in rig.upstream.seen].count("POST") == len(await rig.jobs()) == 1


async def test_a_placeholder_for_a_key_does_not_change_a_recording(rig):
    sidecar = await rig.start(api_key="lm-studio")
    delivery = await one(sidecar)
    rig.upstream.answers(200, "Install lm-studio.")
    for _ in range(2):
        assert (await sidecar.post(path(delivery), {})).ok() == "Install lm-studio."
        delivery = await again(sidecar, delivery, forget="none")
    assert len(rig.upstream.seen) == 1


async def test_a_stream_passes_as_it_comes_and_is_recorded_before_its_last_event(rig):
    sidecar, go_on = await rig.start(), asyncio.Event()
    first, last = sse({"choices": []}, "[DONE]")

    async def never_closes(request):
        response = await begin_stream(request, first)
        await go_on.wait()
        await response.write(last)
        await asyncio.Event().wait()

    rig.upstream.handler = never_closes
    delivery = await a_task(sidecar)
    async with sidecar.session.post(sidecar.url + path(delivery), json={}) as reply:
        assert await reply.content.readexactly(len(first)) == first
        assert (await listing(sidecar))["calls"] == []
        go_on.set()
        assert await reply.content.readexactly(len(last)) == last
        assert [it["state"] for it in (await listing(sidecar))["calls"]] == ["recorded"]
    reply = await sidecar.post(path(await again(sidecar, delivery, forget="none")), {})
    assert (reply.body, reply.headers["Content-Type"]) == (first + last, "text/event-stream")
    assert len(rig.upstream.seen) == 1


async def test_a_reply_of_32_mib_is_recorded_outside_redis_and_a_larger_one_only_passes(rig):
    sidecar, fleet = await rig.start(), rig.fleet
    delivery = await a_task(sidecar)
    audio, upload = random.Random(3).randbytes(32 * MIB + 1), b"x" * 3 * MIB
    speech = "proxy/openai/v1/audio/speech"

    rig.upstream.answers(200, audio, {"Content-Type": "audio/mpeg"})
    assert (await sidecar.post(path(delivery, speech), upload + b"1")).body == audio
    await until_no_blobs(fleet, "61m")  # although nothing has ever been kept

    delivery = await sidecar.take()
    rig.upstream.answers(200, audio[:-1], {"Content-Type": "audio/mpeg"})
    assert (await sidecar.post(path(delivery, speech), upload + b"2")).body == audio[:-1]
    assert rig.upstream.seen[-1].body == upload + b"2"
    delivery = await again(sidecar, delivery, forget="none")
    async with sidecar.session.post(sidecar.url + path(delivery, speech), data=BytesIO(upload + b"2")) as reply:
        await reply.content.readany()
        reply.close()
    await eventually(lambda: rig.records[-1].error == "caller_left")
    rig.upstream.answers(200, "new")
    assert (await sidecar.post(path(delivery, speech), upload + b"1")).json == "new"
    assert (await sidecar.post(path(delivery, speech), upload + b"2")).body == audio[:-1]  # it had not had the end

    assert (await sidecar.get("/v1/runs/r/tasks/a/steps", cursor=1)).ok().keys() == {"steps", "cursor"}
    too_large, largest, _ = (await listing(sidecar))["calls"]
    assert (too_large["state"], too_large["reason"], largest["size"]) == ("not_recorded", "too_large", 32 * MIB)
    async with fleet.redis_client() as redis:
        assert sum([await redis.memory_usage(it) or 0 for it in await redis.keys(fleet.key("work*"))]) < 20_000
    metrics = await scrape(sidecar)
    assert [metrics.value("proxy_recordings_total", result=it) for it in ("recorded", "too_large")] == [2, 1]
    assert metrics.value("proxy_replays_total", provider="openai") == 2


async def test_only_a_deliberate_failure_forgets(rig):
    sidecar = await rig.start()
    count_calls(rig.upstream)
    delivery = await one(sidecar, max_attempts=100, ack_timeout="1m", backoff={"initial": 0.001, "max": 0.001})
    await step(sidecar, delivery, "s", result=1)
    assert await ask_all(sidecar, delivery, "a", "b") == [1, 2]

    await rig.fleet.advance("2m")
    delivery = await sidecar.take()
    assert await ask_all(sidecar, delivery, "a", "b") == [-1, -2]
    await suspend(sidecar, delivery, "nap", sleep=0.01)
    delivery = await sidecar.take()
    assert await ask_all(sidecar, delivery, "a", "b") == [-1, -2]
    delivery = await again(sidecar, delivery, outcome="busy")
    delivery = await again(sidecar, delivery)  # this dispatch has no last call
    assert await ask_all(sidecar, delivery, "a", "b") == [-1, -2]

    delivery = await again(sidecar, delivery)
    assert await ask_all(sidecar, delivery, "a", "b") == [-1, 3]
    rig.upstream.answers(500, {})
    assert (await sidecar.post(path(delivery), {})).status == 500
    count_calls(rig.upstream)
    delivery = await again(sidecar, delivery, forget="last")
    assert await ask_all(sidecar, delivery, "b", "a") == [-3, -1]
    delivery = await again(sidecar, delivery)
    assert await ask_all(sidecar, delivery, "a", "b") == [5, -3]

    assert "forget" in (await sidecar.settle("nack", delivery, {"forget": "some"})).problem(400)
    delivery = await again(sidecar, delivery, forget="calls")
    assert (await ask_all(sidecar, delivery, "a", "b"), list(states(delivery))) == ([6, 7], ["s", "nap"])
    delivery = await again(sidecar, delivery, forget="all")
    assert (await ask_all(sidecar, delivery, "a", "b"), states(delivery)) == ([8, 9], {})

    await sidecar.nack(delivery, outcome="dead")
    (letter,) = await sidecar.dead()
    assert (await sidecar.delete(f"/v1/dead/{letter['id']}")).status < 300
    await until_nothing_is_kept(rig.fleet)
    await until_no_blobs(rig.fleet)
    await faults.until_flushed(rig.fleet)
    actions = [it["action"] for it in await rig.fleet.audit()]
    counts = {"recorded": 8, "replayed": 10, "forgotten": 3, "all_forgotten": 2}
    assert {name: actions.count(f"call.{name}") for name in counts} == counts


@pytest.mark.parametrize("retried", ["event", "task", "run"])
async def test_the_retry_of_a_dead_letter_or_a_run_forgets_what_it_is_told_to(rig, retried):
    sidecar = await rig.start()
    count_calls(rig.upstream)
    delivery = await (one if retried == "event" else a_task)(sidecar)
    await step(sidecar, delivery, "s", result=1)
    assert await ask_all(sidecar, delivery, "a", "b") == [1, 2]
    for nacked, body, answers in [
        ("none", {"forget": "none"}, [-1, -2]),
        ("none", None, [-1, 3]),
        ("last", None, [-1, 4]),  # the same call, and not one more
        ("none", {"forget": "calls"}, [5, 6]),
        ("none", {"forget": "all"}, [7, 8]),
    ]:
        await sidecar.nack(delivery, outcome="dead", forget=nacked)
        (letter,) = await sidecar.dead()
        (await sidecar.post("/v1/runs/r/retry" if retried == "run" else f"/v1/dead/{letter['id']}/retry", body)).ok()
        delivery = await sidecar.take()
        assert await ask_all(sidecar, delivery, "a", "b") == answers
        assert ("s" in states(delivery)) == (body != {"forget": "all"})


async def test_a_tasks_calls_are_listed_and_last_as_long_as_its_run(rig):
    sidecar, fleet = await rig.start(sidecar={"tick": 0.2}), rig.fleet
    count_calls(rig.upstream)
    delivery = await a_task(sidecar)
    assert await listing(sidecar) == {"steps": [], "cursor": None, "calls": [], "misses": []}
    await ask_all(sidecar, delivery, "a", "b")
    delivery = await again(sidecar, delivery)
    await ask(sidecar, delivery, "a")
    await ask(sidecar, delivery, "changed", headers={"Sidecar-Step": "s"}, secret="confidential")
    await ask(sidecar, delivery, "c")
    await sidecar.nack(delivery, outcome="dead", forget="none")

    listed = await listing(sidecar)
    assert [(it["state"], it["attempt"], it["replays"], it["step"]) for it in listed["calls"]] == [
        ("recorded", 1, 1, None),
        ("forgotten", 1, 0, None),
        ("recorded", 2, 0, "s"),
        ("recorded", 2, 0, None),
    ]
    about = {"provider": "openai", "path": "/v1/chat/completions", "model": "m"}
    assert all(about.items() <= it.items() for it in listed["calls"] + listed["misses"])
    assert [(it["attempt"], it["replayed"], it["step"]) for it in listed["misses"]] == [(1, 0, None), (2, 1, "s")]
    assert "confidential" not in str(listed)

    await until_archived(fleet)
    assert await keys(fleet, "work*") == []
    assert await listing(sidecar) == listed
    await until_archived(fleet)
    (await sidecar.post("/v1/runs/r/retry")).ok()
    delivery = await sidecar.take()
    assert await ask_all(sidecar, delivery, "a", "c") == [-1, 5]
    await sidecar.ack(delivery)
    await until_archived(fleet)
    await fleet.advance("31d")
    await until_nothing_is_kept(fleet)
    await until_no_blobs(fleet)


async def test_an_open_call_keeps_its_delivery_and_is_cut_off_when_that_is_lost(rig):
    sidecar, other, upstream = await rig.start(), await rig.fleet.start("other"), rig.upstream
    delivery = await a_task(other, ack_timeout=3, backoff={"initial": 0.001})
    upstream.stalls()

    async def slow_body():
        yield b"{"
        assert await other.next(wait=4) == []
        yield b"}"

    call = asyncio.ensure_future(sidecar.session.post(sidecar.url + path(delivery), data=slow_body()))
    await eventually(lambda: upstream.seen)
    assert await other.next(wait=4) == []
    await other.nack(delivery, delay=0)
    async with await call as reply:
        problem = await reply.json(content_type=None)
    assert (reply.status, problem["code"], reply.headers["x-should-retry"]) == (409, "delivery_lost", "false")
    await eventually(upstream.cancelled.is_set)

    upstream.cancelled.clear()
    upstream.stalls(*sse({"choices": []}))
    async with sidecar.session.post(sidecar.url + path(await other.take()), json={}) as reply:
        await reply.content.readany()
        (await other.post("/v1/runs/r/cancel")).ok()
        with pytest.raises(aiohttp.ClientPayloadError):
            await reply.read()
    await eventually(upstream.cancelled.is_set)
    assert (await listing(sidecar))["calls"] == []

    await other.publish()
    delivery = await other.take()
    count_calls(upstream)
    await ask(sidecar, delivery, "a")
    assert (await other.take())["attempt"] == 2  # a call that has ended keeps nothing


async def test_the_tool_in_the_docs_runs_once(rig):
    sidecar, ran = await rig.start(), []
    page = (Path(__file__).parents[3] / "docs/guides/recording.md").read_text()
    names = {"requests": requests, "json": json, "urllib": urllib}
    exec(re.search(r"def call_tool.*?(?=```)", page, re.DOTALL)[0], names)
    call = SimpleNamespace(id="call/1", function=SimpleNamespace(arguments='{"city": "Oslo"}'))

    def weather(city):
        ran.append(city)
        return len(ran)

    delivery = await one(sidecar)
    for _ in range(2):
        url = f"{sidecar.url}/v1/deliveries/{delivery['id']}"
        assert await asyncio.to_thread(names["call_tool"], url, call, weather) == 1
        delivery = await again(sidecar, delivery)
    assert ran == ["Oslo"]
