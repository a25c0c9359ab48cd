from tests.messaging.budgets.calls import NEVER, ask, define, path, remaining, settle, take
from tests.work.leases.test_bad_input import NOT_DURATIONS, ODD_NAMES

NOT_AMOUNTS = [-1, "NaN", "inf", 1e300, 10**400, "many", True, [], {}]


async def test_nonsense_in_the_limits_is_a_400_that_names_the_field(sidecar):
    nonsense = {"rate": [0, None, *NOT_AMOUNTS], "burst": [0, *NOT_AMOUNTS], "per": [0, *NOT_DURATIONS], "pre": [1]}
    for field, values in nonsense.items():
        for value in values:
            detail = (await sidecar.put(path(), {"limits": {"tokens": {"rate": 1, "per": 1, field: value}}})).problem(
                400
            )
            assert "limits.tokens" in detail
            assert field in detail
    limit = {"rate": 1, "per": 1}
    for limits in (None, {}, [], {"": limit}, {"a\n": limit}, {"a": 1}, {"a": None}, dict.fromkeys(range(33), limit)):
        assert "limits" in (await sidecar.put(path(), {"limits": limits})).problem(400)


async def test_nonsense_in_a_call_is_a_400_that_names_the_field_and_costs_nothing(sidecar):
    await define(sidecar, tokens=10)
    ticket = await take(sidecar, tokens=1)

    for value in NOT_AMOUNTS:
        assert "cost.tokens" in (await ask(sidecar, cost={"tokens": value})).problem(400)
        assert "cost.tokens" in (await settle(sidecar, ticket, tokens=value)).problem(400)
    assert "cost.tokens" in (await ask(sidecar, cost={"tokens": 11}, wait=30)).problem(400)
    assert "cost.tokns" in (await ask(sidecar, cost={"tokens": 1, "tokns": 1})).problem(400)
    assert "cost.tokns" in (await settle(sidecar, ticket, tokens=0, tokns=1)).problem(400)
    assert "cost.requests" in (await ask(sidecar)).problem(400)
    for field, values in {"priority": [-1, 10, 1.5, True], "wait": [301, *NOT_DURATIONS], "cost": [1, [1]]}.items():
        for value in values:
            assert field in (await ask(sidecar, **{field: value})).problem(400)
    for value in (None, *NOT_DURATIONS):
        assert "for" in (await sidecar.post(path(verb="pause"), {"for": value})).problem(400)

    assert await remaining(sidecar) == {"tokens": 9}
    assert (await settle(sidecar, ticket, tokens=0)).ok() == {"duplicate": False, "remaining": {"tokens": 10}}


async def test_the_extremes_work(sidecar):
    limits = {"slow": {"rate": 1e-6, "per": NEVER, "burst": 1e12}, "fast": {"rate": 1e12, "per": "1ms"}}
    (await sidecar.put(path(), {"limits": limits})).ok()
    tickets = [await take(sidecar, slow=slow, fast=0) for slow in (0, 1e12)]

    assert (await settle(sidecar, tickets[0], slow=1e12)).ok()["remaining"] == {"slow": -(10**12), "fast": 10**12}
    assert int((await ask(sidecar, cost={"slow": 1e12}, wait="20ms")).headers["Retry-After"]) > 10**9
    (await sidecar.post(path(verb="pause"), {"for": NEVER})).ok()


async def test_odd_names_are_all_different_budgets_and_dimensions(sidecar):
    for name in [*ODD_NAMES, "1"]:
        (await sidecar.put(path(name), {"limits": {name: {"rate": 2, "per": NEVER}}})).ok(201)

        assert (await ask(sidecar, name, cost={name: 1})).ok()["remaining"] == {name: 1}
