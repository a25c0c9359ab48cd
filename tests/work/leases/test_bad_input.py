from tests.work.leases.calls import acquire, path, release, renew, show

NOT_DURATIONS = [-1, "NaN", "inf", 1e300, 10**40, "soon", True, [], {}]
ODD_NAMES = ["a.b", "a_b", "a b", "a/b", "A/b", "a%2Fb", "a/renew", "{a}", "*", "(a", "+", "é☃", '"\\', "x" * 256]
NONSENSE = {
    "ttl": [0, *NOT_DURATIONS],
    "max_hold": [0, *NOT_DURATIONS],
    "wait": [301, *NOT_DURATIONS],
    "permits": [0, -1, 1.5, 1001, 10**40, "two", True],
    "delivery": ["", 7, "x" * 257],
    "tll": [30],
}


async def test_nonsense_is_a_400_that_names_the_field(sidecar):
    for field, values in NONSENSE.items():
        for value in values:
            assert field in (await sidecar.post(path(), {field: value})).problem(400, "invalid_request")
    for verb in ("renew", "release"):
        for body in ({}, {"token": ""}, {"token": 1}):
            assert "token" in (await sidecar.post(path(verb=verb), body)).problem(400)
    for value in NONSENSE["ttl"]:
        assert "ttl" in (await renew(sidecar, {"token": "t"}, ttl=value)).problem(400)
    for body in (b'{"ttl": NaN}', b'{"ttl": 1e999}', b"[]", b"{"):
        (await sidecar.post(path(), body)).problem(400)
    assert (await sidecar.get("/v1/leases")).ok()["leases"] == []


async def test_nonsense_in_a_query_is_a_400_that_names_the_parameter(sidecar):
    for name, value in [("wait", -1), ("max_hold", "nan"), ("permits", 0), ("permits", "x"), ("ttl", 5)]:
        assert name in (await sidecar.get(path(verb="hold"), **{name: value})).problem(400)
    for name, value in [("limit", 0), ("cursor", "zz"), ("cursor", "ff")]:
        assert name in (await sidecar.get("/v1/leases", **{name: value})).problem(400)


async def test_the_extremes_and_nulls_are_accepted(sidecar):
    grant = await acquire(sidecar, ttl="36500d", permits=1000, wait=None, max_hold=None, delivery=None)

    assert (await renew(sidecar, grant, ttl="36500d")).ok()["expires_at"] == grant["expires_at"]


async def test_odd_names_are_all_different_leases(sidecar):
    grants = {name: await acquire(sidecar, name) for name in ODD_NAMES}

    assert [it["name"] for it in (await sidecar.get("/v1/leases")).ok()["leases"]] == sorted(ODD_NAMES)
    for name, grant in grants.items():
        assert (await show(sidecar, name))["holders"][0]["fence"] == grant["fence"]
        assert await release(sidecar, grant, name)
    for name in ("x" * 257, "a\nb"):
        (await sidecar.post(path(name))).problem(400)
