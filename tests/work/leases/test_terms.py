import pytest

from tests.harness.faults import until_audited
from tests.work.leases.calls import acquire, line_up, path, release, renew, seconds, show, until_free


async def lasts(sidecar):
    (holder,) = (await show(sidecar))["holders"]
    return round(seconds(holder["expires_at"]) - seconds(holder["since"]), 3)


async def test_a_held_lease_is_refused_with_its_holders_but_not_their_tokens(sidecar, other):
    grant = (await sidecar.post(path())).ok()

    refusal = await other.post(path())

    refusal.problem(409, "lease_held")
    (holder,) = refusal.json["holders"]
    assert (holder["agent"], holder["fence"], holder["expires_at"]) == ("first", grant["fence"], grant["expires_at"])
    assert grant["token"].encode() not in refusal.body + (await other.get(path())).body
    assert await lasts(other) == 30


async def test_only_the_token_releases_and_only_once(sidecar, other):
    grant = await acquire(sidecar)

    assert await release(other, {"token": "guess"}) is False
    assert await release(other, grant, "another") is False
    assert [await release(other, grant), await release(other, grant)] == [True, False]
    assert (await acquire(other))["fence"] > grant["fence"]


async def test_an_expired_lease_goes_to_the_next_caller_and_its_token_is_void(sidecar, other):
    stale = await acquire(sidecar, ttl="200ms")

    fresh = await acquire(other, wait=20)

    assert seconds((await show(other))["holders"][0]["since"]) >= seconds(stale["expires_at"])
    (await renew(sidecar, stale)).problem(409, "lease_lost")
    assert await release(sidecar, stale) is False
    assert [holder["fence"] for holder in (await show(other))["holders"]] == [fresh["fence"]]


async def test_a_renewal_counts_from_now_and_may_shorten_the_lease(sidecar, other):
    grant = await acquire(sidecar, ttl=60)
    waiter = await line_up(other)

    longer = (await renew(other, grant, ttl=120)).ok()
    as_acquired = (await renew(other, grant)).ok()
    (await renew(other, grant, ttl="50ms")).ok()

    assert grant["expires_at"] <= as_acquired["expires_at"] < longer["expires_at"]
    await waiter


@pytest.mark.parametrize(
    ("terms", "limit"),
    [({"ttl": 30}, 540), ({"ttl": 3600}, 3600), ({"ttl": 30, "max_hold": 45}, 45), ({"ttl": 90, "max_hold": 45}, 45)],
)
async def test_no_renewal_reaches_past_max_hold(sidecar, terms, limit):
    grant = await acquire(sidecar, **terms)
    assert await lasts(sidecar) == min(terms["ttl"], limit)

    (await renew(sidecar, grant, ttl="1d")).ok()

    assert await lasts(sidecar) == limit


async def test_a_semaphore_has_as_many_holders_as_permits(sidecar, other):
    grants = [await acquire(caller, permits=3) for caller in (sidecar, other, sidecar)]

    refusal = await other.post(path(), {"permits": 3})

    assert {holder["fence"] for holder in refusal.json["holders"]} == {grant["fence"] for grant in grants}
    await release(sidecar, grants[1])
    await acquire(other, permits=3)


async def test_the_number_of_permits_can_change_only_while_the_lease_is_idle(sidecar, other):
    grant = await acquire(sidecar, permits=2)

    for permits in (1, 3):
        assert "'permits'" in (await other.post(path(), {"permits": permits, "wait": 5})).problem(400)
    await release(sidecar, grant)

    await acquire(other, permits=3)


async def test_a_break_ends_every_holder_and_lets_the_waiters_in(sidecar, other):
    grants = [await acquire(sidecar, permits=2) for _ in range(2)]
    waiters = [await line_up(other, permits=2) for _ in range(2)]

    assert (await other.delete(path())).ok() == {"broken": 2}

    for grant, waiter in zip(grants, waiters, strict=True):
        (await renew(sidecar, grant)).problem(409, "lease_lost")
        assert (await waiter)["fence"] > grants[-1]["fence"]
    assert (await other.delete(path("idle"))).ok() == {"broken": 0}


async def test_a_break_by_fence_ends_that_holder_and_never_its_successor(sidecar, other):
    stuck, healthy = [await acquire(sidecar, permits=2) for _ in range(2)]
    waiter = await line_up(other, permits=2)

    assert (await other.delete(f"{path()}?fence={stuck['fence']}")).ok() == {"broken": 1}
    successor = await waiter

    assert "nothing was broken" in (await other.delete(f"{path()}?fence={stuck['fence']}")).problem(409, "lease_lost")
    for fence in ("", "-1", "1.5", "x"):
        assert "'fence'" in (await other.delete(f"{path()}?fence={fence}")).problem(400)
    assert {it["fence"] for it in (await show(other))["holders"]} == {healthy["fence"], successor["fence"]}


async def test_the_list_counts_the_holders_that_it_leaves_out(sidecar):
    for _ in range(21):
        await acquire(sidecar, permits=30)

    (lease,) = (await sidecar.get("/v1/leases")).ok()["leases"]

    assert (lease["holding"], len(lease["holders"])) == (21, 20)


async def test_the_list_pages_through_the_leases_in_use(sidecar, other):
    for name in "edcba":
        grant = await acquire(sidecar, name)
    await release(sidecar, grant, "a")
    waiter = await line_up(other, "b")

    first = (await other.get("/v1/leases", limit=3)).ok()
    second = (await other.get("/v1/leases", limit=3, cursor=first["cursor"])).ok()

    assert [lease["name"] for lease in first["leases"] + second["leases"]] == list("bcde")
    assert second["cursor"] is None
    assert [it["agent"] for it in first["leases"][0]["waiters"]] == ["second"]
    waiter.cancel()


async def test_every_grant_and_every_end_is_audited_with_who_did_it_and_who_held_it(fleet, sidecar, other):
    await release(other, await acquire(sidecar))
    await acquire(sidecar, ttl="1ms")
    await until_free(other)
    last = await acquire(sidecar)
    await other.delete(path())

    await until_audited(fleet, "lease.broken")

    records = [record for record in await fleet.audit() if record.get("lease") == "lock"]
    assert [(it["action"], it["agent"], it.get("holder")) for it in records] == [
        ("lease.granted", "first", None),
        ("lease.released", "second", "first"),
        ("lease.granted", "first", None),
        ("lease.expired", "first", None),
        ("lease.granted", "first", None),
        ("lease.broken", "second", "first"),
    ]
    assert int(records[-1]["fence"]) == last["fence"]
    assert last["token"] not in str(records)
