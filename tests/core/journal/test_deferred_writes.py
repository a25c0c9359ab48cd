"""Nobody can tell that the writes of `tx.write` wait: not a later command, and not the journal."""

import random

import pytest

from tests.core.journal.test_recording import page, snapshot_steps
from tests.harness.scripts import LuaFailed

WRITES = ["HSET hash member count", "HDEL hash member", "ZADD zset count member", "ZREM zset member"]
READS = ["HGET hash member", "HGET hash number"]
OTHERS = ["HLEN hash", "ZPOPMIN zset", "EXISTS zset hash", "COPY other hash REPLACE", "COPY hash other REPLACE"]
ENDING = ["HMGET hash 0 1 2 3 4 5 6 7", "ZRANGE zset 0 -1 WITHSCORES"]


def filled_in(templates, prefix, seed):
    chance = random.Random(seed)

    def fill(word):
        if word in ("hash", "zset", "other"):
            return prefix + word
        number = chance.randrange(8)
        return {"member": str(number), "count": str(number), "number": number}.get(word, word)

    return [[fill(word) for word in template.split()] for template in templates]


async def test_random_commands_get_the_same_answers_and_are_rebuilt(toy):
    async for _ in snapshot_steps(toy):
        await page(toy)
        await toy.append()
    for seed in range(40):
        templates = random.Random(seed).choices(WRITES * 6 + READS * 4 + OTHERS, k=60) + ENDING + WRITES
        if seed % 4 == 0:
            templates = templates[:5]  # a short batch, whose writes do not wait
        answers = [
            await toy.call("write_members", {"commands": filled_in(templates, toy.prefix + way, seed), way: True})
            for way in ("deferring", "direct")
        ]
        assert answers[0] == answers[1]
    await toy.assert_rebuilds()


async def test_more_writes_than_one_command_takes_are_all_made(toy):
    key = f"{toy.prefix}hash"
    commands = [["HSET", key, str(number), "value"] for number in range(5000)]

    await toy.call("write_members", {"commands": commands, "deferring": True})

    assert await toy.redis.hlen(key) == 5000


@pytest.mark.parametrize("padding", [0, 1000])  # only the writes of a long batch wait
async def test_a_write_that_fails_later_fails_its_batch_and_skips_no_other(toy, padding):
    wrong, right = f"{toy.prefix}wrong", f"{toy.prefix}right"
    commands = [["SET", wrong, "text"], ["HSET", wrong, "a", "1"], ["GET", wrong], ["HSET", right, "a", "1"]]

    with pytest.raises(LuaFailed, match="WRONGTYPE"):
        await toy.call("write_members", {"commands": commands, "deferring": True, "padding": " " * padding})

    assert await toy.redis.hget(right, "a") == b"1"
