"""GET /v1/audit/verify"""

import hashlib

import pytest

from tests.harness.faults import flush_redis, reconfigure_stream, recover, stream_state
from tests.harness.waiting import eventually
from tests.ops.audit.trails import add_block, chain, edited, problems, records, replace_trail, start_on, verdict

DAY = 86400
BLOCKS = [[{"agent": "honest", "event": f"{at}-{it}"} for it in range(2)] for at in range(5)]


def forged(body):
    return edited(body, b"honest", b"forger")


CHANGES = {
    "the first edited": (lambda it: [forged(it[0]), *it[1:]], ("edited", 1)),
    "one edited": (lambda it: [*it[:2], forged(it[2]), *it[3:]], ("edited", 3)),
    "the last edited": (lambda it: [*it[:4], forged(it[4])], ("edited", 5)),
    "a line spoiled": (lambda it: [*it[:4], edited(it[4], b'"honest"', b"\xff")], ("edited", 5)),
    "a line added": (lambda it: [edited(it[0], b'"0-0"}', b'"0-0"}\n{}'), *it[1:]], ("corrupt", 1)),
    "one cut short": (lambda it: [*it[:2], it[2][:-9], *it[3:]], ("corrupt", 3)),
    "the last not gzip": (lambda it: [*it[:4], b"junk"], ("corrupt", 5)),
    "junk appended": (lambda it: [*it, b"junk"], ("corrupt", 6)),
    "one inserted": (lambda it: [*it[:3], forged(it[1]), *it[3:]], ("inserted", 4)),
    "an old one appended": (lambda it: [*it, it[1]], ("inserted", 6)),
    "one deleted": (lambda it: [*it[:2], None, *it[3:]], ("missing", 3)),
    "one left out": (lambda it: [*it[:2], *it[3:]], ("missing", 3)),
    "the first deleted": (lambda it: [None, None, *it[2:]], ("missing", 2)),
    "the last deleted": (lambda it: [*it[:4], None], ("missing", 5)),
    "the last left out": (lambda it: it[:3], ("missing", 4)),
    "all deleted": (lambda it: [None] * 5, ("missing", 5)),
}


@pytest.mark.durability("redis")  # the trail starts empty
async def test_a_whole_trail_is_verified_with_its_head_and_count(fleet, sidecar):
    assert await problems(sidecar) == []
    await add_block(fleet, sidecar, "a")
    earlier = (await verdict(sidecar))["head"]
    await add_block(fleet, sidecar, "b")

    found = await verdict(sidecar, head=earlier)
    assert (found["ok"], found["records"], found["first_seq"], found["last_seq"]) == (True, 2, 1, 2)
    assert found["head"] == hashlib.sha256((await fleet.audit_blocks())[-1]).hexdigest()


@pytest.mark.parametrize("name", CHANGES)
async def test_a_changed_block_is_named_even_after_the_trail_has_grown_on(fleet, name):
    change, problem = CHANGES[name]
    bodies = chain(BLOCKS)
    await (await start_on(fleet, bodies)).stop()
    await replace_trail(fleet, change(bodies))

    sidecar = await fleet.start()
    assert await problems(sidecar) == [problem]
    await add_block(fleet, sidecar, "later")
    assert await problems(sidecar) == [problem]
    seqs = [it["seq"] for it in await records(sidecar, limit=3)]
    assert seqs == sorted(set(seqs))
    assert [it["seq"] for it in await records(sidecar, event="later", after=9)] == [11]


async def test_only_an_outside_copy_of_the_head_shows_a_rewrite_of_both_backends(fleet):
    sidecar = await start_on(fleet, chain(BLOCKS))
    head = (await verdict(sidecar))["head"]
    await sidecar.stop()

    sidecar = await start_on(fleet, chain(BLOCKS[1:]))
    assert await problems(sidecar) == []
    assert await problems(sidecar, head=head) == [("unknown_head", None)]


async def test_blocks_that_expired_are_not_missed_even_after_the_retention_is_raised(fleet):
    sidecar = await start_on(fleet, [None, None, *chain(BLOCKS, age=401 * DAY)[2:]])
    assert await problems(sidecar) == []
    assert await problems(await fleet.start(audit_retention="800d")) == []


@pytest.mark.durability("redis")  # the trail starts empty
async def test_the_chain_goes_on_after_all_of_it_has_expired(fleet, sidecar):
    await add_block(fleet, sidecar, "a")
    await reconfigure_stream(fleet, "audit", max_age=10**8, duplicate_window=10**8)

    async def has_expired():
        return (await stream_state(fleet, "audit")).messages == 0

    await eventually(has_expired)
    assert await problems(sidecar) == []
    await reconfigure_stream(fleet, "audit", max_age=30 * 10**9)
    await add_block(fleet, sidecar, "b")
    found = await verdict(sidecar)
    assert (found["ok"], found["first_seq"]) == (True, 2)


async def test_a_corrupt_block_does_not_stop_a_recovery(own_fleet):
    sidecar = await own_fleet.start()
    await sidecar.subscribe()
    await add_block(own_fleet, sidecar, "a")
    async with own_fleet.jetstream() as jetstream:
        junk = await jetstream.publish(own_fleet.namespace.subject("audit"), b"junk")
    await flush_redis(own_fleet)
    await sidecar.get("/v1/subscriptions")

    await recover(sidecar)
    await add_block(own_fleet, sidecar, "b")
    assert await problems(sidecar) == [("corrupt", junk.seq)]
