from tests.work.once.calls import claim, done, fall_silent, release


async def listed(sidecar, **query):
    keys, cursor = [], None
    while True:
        page = (await sidecar.get("/v1/once", limit=2, cursor=cursor, **query)).ok()
        keys, cursor = keys + [it["key"] for it in page["once"]], page["cursor"]
        if not cursor:
            return keys


async def test_open_claims_are_listed_by_state_in_order_of_expiry(sidecar, other):
    doubtful, running = ["e", "d d", "é", "b", "a"], ["z", "y", "x"]
    for minutes, key in enumerate(running, 5):
        await claim(sidecar, key, ttl=60 * minutes)
    for key in doubtful:
        await fall_silent(sidecar, key)

    assert await listed(other, state="unknown") == doubtful
    assert await listed(other, state="in_progress") == running
    assert await listed(other) == doubtful + running


async def test_a_doubt_that_is_cleared_up_leaves_the_list(sidecar):
    tokens = {key: await fall_silent(sidecar, key) for key in ("done", "released", "retried", "left")}

    await done(sidecar, tokens["done"], key="done")
    await release(sidecar, tokens["released"], "released")
    await claim(sidecar, "retried", retry=True)

    assert await listed(sidecar, state="unknown") == ["left"]
    assert await listed(sidecar) == ["left", "retried"]
