"""Output across sidecars, kills, outages, a full stream and an erasure."""

import asyncio
import os
import random
import signal

import aiohttp
import pytest

from sidecar.core import timing
from tests.core.process.test_backends import OUTPUT_SUBJECTS, assert_nothing_was_refused, granting
from tests.core.process.test_backends import guarded as guarded
from tests.harness import faults
from tests.harness.traces import places_of
from tests.harness.waiting import eventually
from tests.ops.erasure.test_erasure import erase
from tests.work.archive.moves import keys
from tests.work.output.said import a_task, brief, page, post, read, say, shown, to_the_end, until_read
from tests.work.runs.graphs import submit, task
from tests.work.steps.calls import suspend


async def test_text_that_one_sidecar_holds_comes_before_whatever_follows_at_another(fleet, monkeypatch):
    monkeypatch.setattr(timing, "OUTPUT_JOIN_SECONDS", 1e9)  # joins end at its multiples
    one, other = await fleet.start("one"), await fleet.start("other")
    delivery = await a_task(one)
    await say(one, delivery, *"abc")
    await until_read(other, ["a running", "a"])
    await say(other, delivery, "d")
    await say(one, delivery, "e")
    await say(other, delivery, "f", key="f")
    await other.nack(delivery, delay=0)
    delivery = await other.take()
    await say(one, delivery, *"ghi")
    await other.ack(delivery)
    assert brief(await read(other)) == ["a running", "abcdef", "a reset", "a running", "ghi", "a done", "end done"]

    delivery = await a_task(one, "stopped")
    await say(one, delivery, *"abc")
    await one.stop()
    await until_read(other, ["a running", "abc"], "stopped")


async def test_quick_output_costs_few_messages_and_no_call_to_redis_for_each(fleet, monkeypatch):
    sidecar = await fleet.start()
    delivery, scripts = await a_task(sidecar), sidecar.daemon.kernel.scripts
    await say(sidecar, delivery, "")
    submit_script, called = scripts.submit, []
    monkeypatch.setattr(scripts, "submit", lambda it, *rest: called.append(it.name) or submit_script(it, *rest))
    began = asyncio.get_running_loop().time()
    await say(sidecar, delivery, *"x" * 300)
    seconds = asyncio.get_running_loop().time() - began
    assert called.count("begin_output") <= seconds + 1
    await sidecar.ack(delivery)
    items = await read(sidecar)
    assert shown(items) == {"a": "x" * 300}
    assert len(items) - 3 <= 2 * seconds / timing.OUTPUT_JOIN_SECONDS + 3


async def test_what_a_frozen_sidecar_holds_is_shut_out_once_its_dispatch_is_reset(fleet, monkeypatch):
    monkeypatch.setattr(timing, "OUTPUT_FLUSH_SECONDS", 0.2)
    frozen, other = await fleet.spawn("frozen"), await fleet.start("other")
    await other.subscribe(max_attempts=100)
    await submit(other, {"a": task()})
    for _ in range(3):  # it is frozen in time nearly always
        delivery = await other.take()
        await say(frozen, delivery, *"stale")
        os.kill(frozen.process.pid, signal.SIGSTOP)
        try:
            await other.nack(delivery, delay=0)
            await read(other)
        finally:
            os.kill(frozen.process.pid, signal.SIGCONT)
        await eventually(lambda it=delivery: is_refused(frozen, it))
    delivery = await other.take()
    await say(frozen, delivery, "fresh")
    await other.ack(delivery)
    frozen.terminate()
    await frozen.exit_code()
    assert shown(await read(other)) == {"a": "fresh"}


async def is_refused(sidecar, delivery):
    return (await post(sidecar, delivery, {"text": "late"})).status == 409


class Reader:
    """Resumes at the next sidecar, as often as its stream breaks or it chooses to leave."""

    def __init__(self, sidecars, chance):
        self.items, self._sidecars, self._chance = [], sidecars, chance

    async def follow(self, run):
        headers = {}
        while not (self.items and self.items[-1]["kind"] == "end"):
            try:
                async with self._chance.choice(self._sidecars).stream(f"/v1/runs/{run}/output", headers) as stream:
                    while (event := await stream.next()) and "event" not in event:
                        self.items.append(event["data"])
                        headers = {"Last-Event-ID": event["id"]}
                        if self._chance.random() < 0.1:
                            break
            except (aiohttp.ClientError, AssertionError):  # it is dead, or not ready yet
                await asyncio.sleep(0.02)


async def work_at_random(sidecars, name, chance, kill):
    """One task, through attempts that end in every way. Returns the text that a reader must be left with."""
    kept, kept_keys = "", set()
    for ending in [*chance.choices(("nack", "busy", "suspend", "expire", "kill"), k=8), "ack"]:
        steady = sidecars[:-1]
        (delivery,) = await chance.choice(steady).next(name, wait=20, ttl=0.3 if ending in ("expire", "kill") else 60)
        text, keys_said = "", set(kept_keys)
        if ending == "kill":
            await kill(delivery)
            continue
        at = chance.choice(steady)
        for _ in range(chance.randrange(12)):
            at = chance.choice(steady) if chance.random() < 0.15 else at
            words = [f"{chance.randrange(1000)} " for _ in range(chance.choice((1, 1, 3)))]
            body = [{"text": it, "key": chance.choice("abcde") if chance.random() < 0.15 else None} for it in words]
            body.insert(chance.randrange(len(body)), {"data": 1})
            (await post(at, delivery, body)).ok(202)
            for it in body:
                if it.get("key") not in keys_said:
                    text += it.get("text", "")
                    keys_said |= {it["key"]} if it.get("key") else set()
        at = chance.choice(steady)
        if ending == "suspend":
            await suspend(at, delivery, str(delivery["fence"]), sleep=0.01)
        elif ending == "ack":
            await at.ack(delivery)
        elif ending != "expire":
            await at.nack(delivery, delay=0, outcome="busy" if ending == "busy" else "retry")
        if ending in ("suspend", "ack"):
            kept, kept_keys = kept + text, keys_said
    return kept


@pytest.mark.parametrize("seed", [1, 2])
async def test_every_reader_ends_up_with_what_the_attempts_that_count_have_said(fleet, seed):
    chance, turn = random.Random(seed), asyncio.Lock()
    sidecars = [await fleet.start("one"), await fleet.start("two"), mortal := await fleet.spawn("mortal")]
    names = list("abc")
    for name in names:
        await sidecars[0].subscribe(name, max_attempts=100, backoff={"initial": 0.01, "max": 0.01})
    await submit(sidecars[0], {name: {"to": name} for name in names})

    async def kill(delivery):
        async with turn:
            if mortal.process.poll() is not None:
                mortal.launch()
            await mortal.until_ready()
            await say(mortal, delivery, "lost ", key="a")
            await say(mortal, delivery, *"lost")
            mortal.kill()

    readers = [Reader(sidecars, random.Random(chance.random())) for _ in range(4)]
    async with asyncio.timeout(60), asyncio.TaskGroup() as group:
        workers = [
            group.create_task(work_at_random(sidecars, it, random.Random(chance.random()), kill)) for it in names
        ]
        for reader in readers:
            group.create_task(reader.follow("r"))
    items = await read(sidecars[0], limit=7)
    assert all(reader.items == items for reader in readers)
    assert shown(items) == {name: it.result() for name, it in zip(names, workers, strict=True) if it.result()}
    for name in names:
        own = [it for it in items if it["task"] == name]
        assert (own[0]["state"], own[-1]["state"]) == ("running", "done")
        assert [it["dispatch"] for it in own] == sorted(it["dispatch"] for it in own)


async def test_a_transition_reaches_readers_although_its_sidecar_is_killed_before_it_is_relayed(fleet):
    frozen, mortal, other = await fleet.spawn("frozen"), await fleet.spawn("mortal"), await fleet.start("other")
    delivery = await a_task(other)
    await say(frozen, delivery, "said")
    async with other.stream("/v1/runs/r/output") as stream:
        assert [(await stream.next())["data"]["kind"] for _ in range(2)] == ["task", "text"]
        os.kill(frozen.process.pid, signal.SIGSTOP)  # so the relay waits for it
        await mortal.ack(delivery)
        mortal.kill()
        frozen.kill()
        assert await keys(fleet, "output_notes:*")
        await fleet.advance("10s")
        assert brief([it["data"] for it in await to_the_end(stream)]) == ["a done", "end done"]


async def test_writers_and_readers_go_on_after_nats_is_back_and_after_it_has_lost_the_stream(own_fleet):
    sidecar = await own_fleet.start()
    delivery = await a_task(sidecar)
    await say(sidecar, delivery, "before ")
    async with sidecar.stream("/v1/runs/r/output") as stream:
        events = [await stream.next() for _ in range(2)]
        own_fleet.nats.kill()
        await eventually(lambda: sidecar.daemon.kernel.nats.fault)
        await faults.unavailable(post(sidecar, delivery, {"text": "refused", "key": "k"}))
        await faults.start(own_fleet.nats)
        await sidecar.until_ready()
        await say(sidecar, delivery, "after", key="k")
        await sidecar.ack(delivery)
        events += await to_the_end(stream)
    assert brief([it["data"] for it in events]) == ["a running", "before after", "a done", "end done"]

    delivery = await a_task(sidecar, "lost")
    await say(sidecar, delivery, "gone")
    async with sidecar.stream("/v1/runs/lost/output") as stream:
        cursor = [await stream.next() for _ in range(2)][-1]["id"]
        async with own_fleet.jetstream() as jetstream:
            await jetstream.delete_stream(own_fleet.namespace.stream("output"))
        await faults.insist(lambda: post(sidecar, delivery, {"text": "new", "key": "k"}))
        await say(sidecar, delivery, "er")
        await sidecar.ack(delivery)
        gap, *events = await asyncio.wait_for(to_the_end(stream), 10)
    assert (gap["event"], brief([it["data"] for it in events])) == ("gap", ["newer", "a done", "end done"])
    for after in (None, cursor):
        found = await page(sidecar, "lost", after=after)
        assert "gap" in found and brief(found["output"]) == ["newer", "a done", "end done"]


async def test_a_full_stream_drops_its_oldest_and_a_reader_who_has_stopped_holds_nobody_up(fleet):
    sidecar = await fleet.start(output_max_bytes="16MiB", output_retention="2d")
    old = await a_task(sidecar, "old")
    await say(sidecar, old, "soon gone")
    await sidecar.ack(old)
    await read(sidecar, "old")
    delivery = await a_task(sidecar)
    async with sidecar.stream("/v1/runs/r/output") as stopped, sidecar.stream("/v1/runs/r/output") as stream:
        assert (await stream.next())["data"]["state"] == "running"
        for number in range(80):
            await say(sidecar, delivery, text := f"{number:3}" + "x" * 500_000)
            assert (await stream.next())["data"]["text"] == text
        await sidecar.ack(delivery)
        events = await to_the_end(stopped)
    numbers = [int(it["data"]["text"][:3]) for it in events if "text" in it["data"]]
    assert numbers == sorted(set(numbers)) and numbers[-1] == 79 and len(numbers) < 80
    assert [it["event"] for it in events if "event" in it] == ["gap"]
    found = await page(sidecar, "old")
    assert "gap" in found and brief(found["output"]) == ["end done"]
    (store,) = [it for it in (await sidecar.get("/v1/stores")).ok()["stores"] if it["name"] == "output"]
    assert (store["when_full"], store["limit_bytes"], store["full_in"]) == ("drop_oldest", 2**24, None)
    async with fleet.jetstream() as jetstream:
        assert (await jetstream.stream_info(fleet.namespace.stream("output"))).config.max_age == 2 * 86400


async def test_an_erasure_removes_output_and_leaves_what_others_have_said(fleet):
    sidecar = await fleet.start()
    for tenant, text in (("acme", "private-words"), ("else", "other-words")):
        await suspend(sidecar, await a_task(sidecar, tenant, tenant=tenant), "ask", ask={"to": "work"})
        await sidecar.publish(run=f"{tenant}-thread", tenant=tenant)
        for delivery in (await sidecar.take(), await sidecar.take()):
            await say(sidecar, delivery, text, key=text)
            await say(sidecar, delivery, text, text, text)
    assert await places_of(fleet, "private-words") == {"stream output", "stream journal"}
    before = [await read(sidecar, run) for run in ("else", "else-thread")]
    async with sidecar.stream("/v1/runs/acme/output") as stream:
        await erase(sidecar, tenant="acme")
        last = (await to_the_end(stream))[-1]["data"]
        assert last.get("state") == "cancelled" or last["code"] == "not_found"
    assert await places_of(fleet, "private-words") == set()
    (await sidecar.get("/v1/runs/acme/output")).problem(404)
    assert (await page(sidecar, "acme-thread"))["output"] == []
    assert [shown(await read(sidecar, run)) for run in ("else", "else-thread")] == [
        {task: "other-words" * 4} for items in before for task in shown(items)
    ]
    for run in ("else", "else-thread"):
        await erase(sidecar, run=run)
        (await sidecar.get(f"/v1/runs/{run}/output")).problem(404)
    assert await places_of(fleet, "other-words") == set()


@granting("", OUTPUT_SUBJECTS)
async def test_the_documented_rights_are_enough(guarded):
    fleet, login = guarded
    sidecar = await fleet.start(durability="redis", **login)
    delivery = await a_task(sidecar)
    await say(sidecar, delivery, *"ab")
    await say(sidecar, delivery, "c", key="c")
    await until_read(sidecar, ["a running", "abc"])
    await sidecar.stop()
    await assert_nothing_was_refused(fleet)


async def test_without_the_right_output_is_refused_by_name_and_runs_go_on(guarded):
    fleet, login = guarded
    sidecar = await fleet.start(durability="redis", **login)
    delivery = await a_task(sidecar)
    assert "sidecar_prod_output" in (await post(sidecar, delivery, {"text": "a"})).problem(503)
    await sidecar.ack(delivery)
    assert brief(await read(sidecar)) == ["a running", "a done", "end done"]
