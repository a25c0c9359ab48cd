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


async def test_an_empty_trail_has_one_empty_page(sidecar):
    assert (await sidecar.get("/v1/audit/latest")).ok() == {"records": [], "cursor": None}
