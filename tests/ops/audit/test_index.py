"""The index makes filtered queries cheap, and never changes their answers."""

import random

import pytest

from tests.harness.faults import stream_state, until_flushed
from tests.ops.audit.trails import add_block, chain, records, replace_trail, start_on, until_indexed, verdict


async def traffic(sidecar, **query):
    """The answer to one query, with the replies and bytes that it took from NATS."""
    link, sizes = sidecar.daemon.kernel.nats, []
    request_all = link.request_all

    async def counting(requests):
        replies = await request_all(requests)
        # Not the log's: a tick may look at that meanwhile.
        ours = [any(role in (subject or "") for role in ("_audit", "_index")) for subject, _, _ in requests]
        sizes.extend(len(reply.data) for reply, is_ours in zip(replies, ours, strict=True) if is_ours)
        return replies

    link.request_all = counting
    page = (await sidecar.get("/v1/audit", **query)).ok()
    del link.request_all
    return [it["seq"] for it in page["records"]], len(sizes), sum(sizes)


def haystack(size, needle="needle"):
    return [
        [{"agent": "a", "event": f"{at}-{it}", "run": needle if at in (3, 20) else f"r{at}"} for it in range(4)]
        for at in range(size)
    ]


async def test_an_answer_costs_no_more_from_a_trail_a_hundred_times_as_long(fleet):
    costs = []
    for size in (35, 4096 + 35):
        sidecar = await start_on(fleet, chain(haystack(size)))
        await until_indexed(fleet)
        await until_flushed(fleet)
        answer, requests, read = await traffic(sidecar, run="needle")
        # The sidecar's own records make a varying number of blocks, which are too young to be indexed.
        costs.append((answer, requests - ((await stream_state(fleet, "audit")).last_seq - size), read))
        print(size, "blocks:", costs[-1][1:], "after a cursor:", (await traffic(sidecar, after=50, limit=1))[1:])
        assert (await traffic(sidecar, after=50, limit=1))[1] <= size.bit_length() + 3
        assert (await traffic(sidecar, event=f"{size - 10}-0"))[0] == [(size - 10) * 4 + 1]
        await sidecar.stop()

    (small_answer, small_requests, small_bytes), (answer, requests, size) = costs
    assert answer == small_answer == [13, 14, 15, 16, 81, 82, 83, 84]
    assert requests <= small_requests + 1
    assert size <= 2 * small_bytes


@pytest.mark.parametrize("seed", [1, 2])
async def test_queries_agree_with_a_plain_scan_whatever_the_index_has_lost(fleet, seed):
    chance = random.Random(seed)
    sizes = {"agent": 4, "run": 60, "event": 500}

    def some_fields(share):
        return {name: f"é/{chance.randrange(size)}" for name, size in sizes.items() if chance.random() < share}

    blocks = [[some_fields(0.8) for _ in range(chance.randint(1, 5))] for _ in range(chance.randint(290, 330))]
    expired = chance.randrange(40)
    plain = list(enumerate((record for block in blocks for record in block), start=1))
    plain = plain[sum(map(len, blocks[:expired])) :]
    sidecar = await start_on(fleet, [None] * expired + chain(blocks)[expired:])
    await until_indexed(fleet)

    async def compare(times):
        for _ in range(times):
            filters, limit = some_fields(0.45), chance.choice([1, 7, 500])
            after = chance.choice([0, chance.randrange(plain[-1][0] + 5)])
            page = (await sidecar.get("/v1/audit", after=after, limit=limit, **filters)).ok()
            expected = [seq for seq, record in plain if seq > after and filters.items() <= record.items()]
            assert [it["seq"] for it in page["records"]] == expected[:limit], (filters, after)
            assert [seq for seq in expected if seq > int(page["cursor"])] == expected[limit:]

    await compare(60)
    name = fleet.namespace.stream("index")
    async with fleet.jetstream() as jetstream:
        for suffix in ["0.17.0", *(f"1.0.{bucket}" for bucket in chance.sample(range(16), 6))]:
            await jetstream.purge_stream(name, subject=fleet.namespace.subject(f"index.{suffix}"))
        await compare(12)
        await jetstream.delete_stream(name)
        await compare(3)


async def test_a_lost_index_is_built_again_as_the_trail_grows(fleet):
    sidecar = await start_on(fleet, chain(haystack(63)))
    await until_indexed(fleet)
    async with fleet.jetstream() as jetstream:
        await jetstream.delete_stream(fleet.namespace.stream("index"))
    answer, requests, _ = await traffic(sidecar, run="needle")
    assert requests > 63

    await add_block(fleet, sidecar, "e")
    await until_indexed(fleet)
    again, requests, _ = await traffic(sidecar, run="needle")
    assert again == answer
    assert requests < 16
    assert (await verdict(sidecar))["ok"]


async def test_the_index_of_a_trail_that_was_replaced_is_not_believed(fleet):
    sidecar = await start_on(fleet, chain(haystack(40)))
    await until_indexed(fleet)
    await sidecar.stop()
    await replace_trail(fleet, chain(haystack(40, needle="other")))

    assert len(await records(await fleet.start(), run="other")) == 8
