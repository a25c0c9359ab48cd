from tests.work.leases.test_bad_input import NOT_DURATIONS, ODD_NAMES
from tests.work.once.calls import claim, done, path, state

NONSENSE = {
    "ttl": [0, *NOT_DURATIONS],
    "keep": [0, *NOT_DURATIONS],
    "wait": [301, *NOT_DURATIONS],
    "retry": ["yes", 1],
    "result": [1],
}


async def test_nonsense_is_a_400_that_names_the_field(sidecar):
    for field, values in NONSENSE.items():
        for value in values:
            assert field in (await sidecar.post(path(), {field: value})).problem(400, "invalid_request")
    for verb in ("done", "release"):
        for body in ({}, {"token": ""}, {"token": 1}):
            assert "token" in (await sidecar.post(path(verb=verb), body)).problem(400)
    for name, value in [("state", "done"), ("limit", 501), ("cursor", "zz")]:
        assert name in (await sidecar.get("/v1/once", **{name: value})).problem(400)
    assert await state(sidecar) == "absent"


async def test_a_result_that_cannot_be_kept_leaves_the_claim_open(sidecar):
    token = await claim(sidecar, ttl="36500d", keep="36500d")

    assert "result" in (await done(sidecar, token, "x" * 2**19)).problem(413, "too_large")
    for result in (b'"\xff"', b"NaN", b"[" * 200 + b"]" * 200):
        (await sidecar.post(path(verb="done"), b'{"token": "%b", "result": %b}' % (token.encode(), result))).problem(
            400
        )

    (await done(sidecar, token, "x" * 500_000)).ok()
    assert (await sidecar.post(path())).json["result"] == "x" * 500_000


async def test_odd_keys_are_all_different(sidecar):
    for key in ODD_NAMES:
        (await done(sidecar, await claim(sidecar, key), key, key)).ok()

    assert [(await sidecar.post(path(key))).json["result"] for key in ODD_NAMES] == ODD_NAMES
