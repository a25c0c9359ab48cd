"""The check that ends every test on the `fleet` fixture notices what the journal lacks."""

import pytest

from tests.harness import oracle
from tests.work.state.calls import put

pytestmark = pytest.mark.durability("journal")


@pytest.fixture
async def stopped(fleet, sidecar):
    """A fleet whose last writes are in the tail alone."""
    await put(sidecar, "key", 1)
    await sidecar.stop()
    for command, name, *arguments in [
        ("SET", "text", "a", "PX", 600_000),
        ("HSET", "hash", "field", "a"),
        ("SADD", "set", "a", "b"),
        ("ZADD", "sorted", 1, "a"),
        ("RPUSH", "list", "a", "b"),
    ]:
        await fleet.write(command, fleet.key(name), *arguments)
    return fleet


async def test_what_is_still_in_the_tail_counts_and_the_check_leaves_nothing_behind(stopped):
    assert await oracle.check(stopped)
    async with stopped.redis_client() as redis:
        assert await redis.llen(stopped.key("journal:tail")) >= 5
        assert await redis.keys("sidecar:{rebuilt-*") == []


async def test_each_write_that_the_journal_lacks_is_named(stopped):
    key = stopped.key
    async with stopped.redis_client() as redis:
        deadline = await redis.pexpiretime(key("text"))
        await redis.persist(key("text"))
        await redis.hset(key("hash"), "field", "b")
        await redis.srem(key("set"), "b")
        await redis.zadd(key("sorted"), {"a": 2})
        await redis.lset(key("list"), 1, "c")
        await redis.rename(key("space:s"), key("stray"))

    with pytest.raises(AssertionError) as failure:
        await oracle.check(stopped)
    await stopped.remove_namespace()

    assert str(failure.value).split("\n  ")[1:] == [
        "hash: b'field' is b'b', but rebuilt b'a'",
        "list: 1 is b'c', but rebuilt b'b'",
        "set: b'b' is None, but rebuilt 'a member'",
        "sorted: b'a' is b'2', but rebuilt b'1'",
        "space:s: 'type' is 'none', but rebuilt 'string'",
        "stray: 'type' is 'string', but rebuilt 'none'",
        f"text: 'expiry' is -1, but rebuilt {deadline}",
    ]
