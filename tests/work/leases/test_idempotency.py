from tests.work.leases.calls import acquire, path, release, show

KEY = {"Idempotency-Key": "k"}


async def test_a_repeated_write_gets_the_first_answer_and_changes_nothing(fleet, sidecar):
    replica = await fleet.start("first")

    async def twice(method, target, body=None):
        first, second = [(await it.call(method, target, body, headers=KEY)).ok() for it in (sidecar, replica)]
        assert first == second
        return first

    token = {"token": (await twice("POST", path()))["token"]}
    await twice("POST", path(verb="renew"), token)
    assert await twice("POST", path(verb="release"), token) == {"released": True}
    await acquire(sidecar)
    assert await twice("DELETE", path()) == {"broken": 1}
    await acquire(sidecar)
    await twice("DELETE", path())
    assert len((await show(sidecar))["holders"]) == 1


async def test_neither_a_refusal_nor_another_agents_answer_is_replayed(sidecar, other):
    grant = (await sidecar.post(path(), headers=KEY)).ok()

    (await other.post(path(), headers=KEY)).problem(409, "lease_held")
    await release(sidecar, grant)

    assert (await other.post(path(), headers=KEY)).ok()["fence"] > grant["fence"]


async def test_a_name_that_looks_like_another_route_has_its_own_answer(sidecar):
    (await sidecar.post(path("a", "release"), {"token": "t"}, headers=KEY)).ok()

    assert "fence" in (await sidecar.post(path("a/release"), headers=KEY)).ok()
