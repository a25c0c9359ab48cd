"""Seeded: whatever is lost, repeated or rolled back, each message is applied once and in order."""

import asyncio
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sidecar.messaging.regions.cursors import Cursor, cursor_text, find_start
from sidecar.messaging.regions.packs import Pack
from tests.harness.scripts import Scripts
from tests.messaging.regions import notes
from tests.messaging.regions.notes import WITH_NOTES


@given(st.lists(st.integers(1, 3), max_size=6), st.data())
def test_a_link_goes_on_exactly_where_it_can_and_otherwise_names_a_loss(sizes, data):
    def position(packs):
        return data.draw(st.integers(0, len(packs) - 1))

    sent = [Pack("origin", time=10, sequence=1)]
    for size in sizes:
        last = sent[-1]
        sent.append(Pack("origin", last.time + 1, last.time, size, last.count + size, sequence=last.sequence + 2))
    # The sender may have gone back to a backup, and used the sequences again.
    common = sent[: position(sent) + 1]
    chain = common + [Pack("origin", it.time + 100, size=1, sequence=it.sequence) for it in sent[len(common) :]]
    acked = common[position(common)]
    first = common[position(common[: common.index(acked) + 1])]
    at = sent[position(sent)]
    done = data.draw(st.integers(0, at.size))
    cursor = data.draw(st.sampled_from([Cursor.parse(cursor_text(at, done)), None]))
    named = next((it for it in chain if it.sequence >= max(at.sequence, first.sequence)), None)

    start = find_start(cursor, cursor and named, first, acked, acked.time)

    applied = at.count - at.size + done
    if cursor is None:
        assert start[:3] == (first, first.size, True)
        assert bool(start.loss) == (acked.count > 0)
    elif at not in common:
        assert start[:3] == (acked, acked.size, True) and start.loss
    elif applied >= first.count and at.sequence >= first.sequence:
        assert start[:3] == (at, done, False)
        assert bool(start.loss) == (applied < acked.count)
    else:
        assert start[:3] == (first, first.size, True) and start.loss


@pytest.mark.parametrize("seed", [1, 2])
async def test_under_cuts_repeated_frames_and_rollbacks_each_message_is_applied_once_and_in_order(world, seed):
    chance, sent, frames, saved = random.Random(seed), [], [], {}
    fra, _ = await world.start("fra", "sin", features=WITH_NOTES, tick=0.2)
    await world.sidecar("sin", "second", features=WITH_NOTES, tick=0.2)
    keys = {
        "fra": (world["fra"].key("region:sin"), world["fra"].key("region_queue:sin")),
        "sin": (world["sin"].key("region:fra"), world["sin"].key("notes:fra")),
    }

    async def at_once(region, *commands):
        async with world[region].redis_client() as redis:
            return await Scripts(redis, world[region].key("")).call("run_commands", commands)

    async def save_receiver():
        link, applied = keys["sin"]
        saved["sin"] = await at_once("sin", ["HMGET", link, "cursor", "mark"], ["LRANGE", applied, 0, -1])

    async def roll_receiver_back():
        (link, applied), ((cursor, mark), texts) = keys["sin"], saved["sin"]
        await at_once(
            "sin", ["HSET", link, "cursor", cursor, "mark", mark], ["DEL", applied], ["RPUSH", applied, *texts]
        )

    async def roll_sender_back():
        await at_once("fra", ["HDEL", keys["fra"][0], "packed", "confirmed"])

    async def send():
        sent.extend(texts := [f"n{len(sent) + it}" for it in range(chance.choice([1, 3, 300]))])
        await notes.send(fra, *texts)

    async def lose_what_is_under_way():
        for link in world.links.values():
            link.cut()

    async def repeat_a_frame():
        if frames:
            frame = frames[int(chance.random() * len(frames))]
            await jetstream._nc.publish(frame.subject, frame.data, "repeated")

    async def overhear(frame):
        frames.append(frame)

    await save_receiver()
    world.delay(0.01)
    steps = [send] * 5 + [repeat_a_frame] * 3
    steps += [save_receiver, roll_receiver_back, roll_sender_back, lose_what_is_under_way]
    async with world["sin"].jetstream() as jetstream:
        await jetstream._nc.subscribe(world["sin"].namespace.subject("from.fra.link.*"), cb=overhear)
        for step in chance.choices(steps, k=50):
            await step()
            await asyncio.sleep(0.02)
    await send()
    await world.settle()

    assert await notes.received(world["sin"], "fra") == sent
    assert frames
