"""GET /v1/audit/latest"""

import pytest

from tests.ops.audit.trails import chain, records, start_on, until_indexed


async def backwards(sidecar, **query):
    found = []
    while True:
        page = (await sidecar.get("/v1/audit/latest", **query)).ok()
        found += page["records"]
        if page["cursor"] is None:
            return found
        assert len(page["records"]) == query["limit"]
        query["cursor"] = page["cursor"]


@pytest.mark.parametrize("limit", [7, 500])
async def test_the_pages_are_the_trail_in_reverse_past_holes_and_through_the_index(fleet, limit):
    bodies = chain([[{"run": f"r{(block + n) % 50}", "agent": f"a{n}"} for n in range(3)] for block in range(300)])
    bodies[100] = None
    sidecar = await start_on(fleet, bodies)
    await until_indexed(fleet)

    for filters in ({}, {"run": "r7"}, {"run": "r7", "agent": "a1"}):
        expected = (await records(sidecar, **filters))[::-1]
        assert expected and await backwards(sidecar, limit=limit, **filters) == expected
    assert await backwards(sidecar, run="absent") == []


@pytest.mark.parametrize("copies", [{12: 2}, {6: 0}, {9: 8}, {3: 1, 7: 1, 11: 4}], ids=str)
async def test_a_repeated_block_hides_no_record_in_either_direction(fleet, copies):
    bodies = chain([[{"run": f"r{block % 2}"}] * 2 for block in range(12)])
    for at, original in reversed(copies.items()):
        bodies.insert(at, bodies[original])
    sidecar = await start_on(fleet, bodies)

    for filters, blocks in (({}, range(12)), ({"run": "r0"}, range(0, 12, 2))):
        expected = [2 * block + n for block in blocks for n in (1, 2)]
        for limit in (3, 500):
            assert [it["seq"] for it in await backwards(sidecar, limit=limit, **filters)] == expected[::-1]
            assert [it["seq"] for it in await records(sidecar, limit=limit, **filters)] == expected


@pytest.mark.durability("redis")  # the trail starts empty
async def test_an_empty_trail_has_one_empty_page(sidecar):
    assert (await sidecar.get("/v1/audit/latest")).ok() == {"records": [], "cursor": None}
