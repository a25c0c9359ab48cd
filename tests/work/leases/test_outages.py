"""Backends that are away or lose their data, for leases, once and budgets alike."""

import asyncio

from tests.harness.faults import back_in_service, flush_redis, frozen, recover, unavailable
from tests.work.leases.calls import acquire, path
from tests.work.leases.contests import KINDS, all_taken, prepared

TOKEN = {"token": "t"}
CALLS = [
    ("POST", "/v1/leases/it", {"wait": 30}),
    ("POST", "/v1/leases/it/renew", TOKEN),
    ("POST", "/v1/leases/it/release", TOKEN),
    ("GET", "/v1/leases/it/hold", None),
    ("DELETE", "/v1/leases/it", None),
    ("POST", "/v1/once/it", {"wait": 30}),
    ("POST", "/v1/once/it/done", TOKEN),
    ("POST", "/v1/once/it/release", TOKEN),
    ("POST", "/v1/budgets/it/take", {"wait": 30}),
    ("POST", "/v1/budgets/it/settle", {"ticket": "t"}),
    ("POST", "/v1/budgets/it/pause", {"for": "1h"}),
    ("PUT", "/v1/budgets/new", {"limits": {"requests": {"rate": 1, "per": 1}}}),
    ("DELETE", "/v1/budgets/it", None),
    *(("GET", f"/v1/{feature}{name}", None) for feature in ("leases", "once", "budgets") for name in ("", "/it")),
]


async def assert_all_unavailable(sidecar):
    await asyncio.gather(*(unavailable(sidecar.call(*call)) for call in CALLS))


async def test_with_redis_killed_waiters_and_new_calls_get_a_503(own_fleet):
    sidecar = await own_fleet.start()
    waiters = [(await contest.line_up(sidecar))[0] for contest in await all_taken(own_fleet, sidecar)]

    own_fleet.redis.kill()

    await assert_all_unavailable(sidecar)
    for waiter in waiters:
        (await waiter).problem(503, "backend_unavailable")


async def test_calls_to_a_frozen_redis_get_a_503_and_leave_nothing_held(own_fleet):
    sidecar = await own_fleet.start()
    contests = [await prepared(kind, own_fleet, sidecar) for kind in KINDS]

    with frozen(own_fleet.redis):
        await assert_all_unavailable(sidecar)
        await assert_all_unavailable(sidecar)

    await back_in_service(sidecar)
    for contest in contests:
        (await contest.ask(sidecar, wait=10)).ok()


async def test_without_nats_only_waiting_is_refused(own_fleet):
    sidecar = await own_fleet.start()
    grants = await all_taken(own_fleet, sidecar)

    own_fleet.nats.kill()
    await sidecar.until_closed("NATS")

    for contest, grant in grants.items():
        await unavailable(contest.ask(sidecar, wait=30))
        await contest.until_waiting(0)
        (await contest.give_back(sidecar, grant)).ok()
        (await contest.ask(sidecar)).ok()


async def test_an_emptied_redis_grants_nothing_until_recovered_and_fences_still_grow(own_fleet):
    sidecar = await own_fleet.start()
    before = await acquire(sidecar)

    await flush_redis(own_fleet)
    await assert_all_unavailable(sidecar)
    await recover(sidecar)

    (await sidecar.post(path(verb="renew"), {"token": before["token"]})).problem(409, "lease_lost")
    assert (await acquire(sidecar))["fence"] > before["fence"]
