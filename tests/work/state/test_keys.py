import asyncio

from tests.harness.waiting import eventually
from tests.work.state.calls import configure, patch, path, put, value, write_many

EXACT = b'{"z":1.0, "a":[],"big":123456789012345678901234567890,"s":"\\u00e9/"}'


async def test_revisions_count_per_space_and_values_keep_their_bytes(sidecar, other):
    assert (await sidecar.put(path("k"), b'{"value":%b}' % EXACT)).ok() == {"revision": 1}
    assert await put(other, "null", None) == 2
    assert (await other.put("/v1/state/t/k", {"value": 1})).ok() == {"revision": 1}

    item = await other.get(path("k"))
    assert EXACT in item.body
    assert (item.json["key"], item.json["revision"], item.json["agent"]) == ("k", 1, "first")
    assert (await sidecar.get(path("null"))).ok()["value"] is None
    (await sidecar.get(path("absent"))).problem(404, "not_found")


async def test_one_of_many_compare_and_sets_wins(sidecar, other):
    for expected in (0, 1):
        body = {"value": 1, "if_revision": expected}
        replies = await asyncio.gather(*(it.put(path("k"), body) for it in [sidecar, other] * 8))
        assert sorted(reply.status for reply in replies) == [200] + [412] * 15

    refusal = await sidecar.delete(path("k"), if_revision=1)
    assert (refusal.json["code"], refusal.json["revision"]) == ("revision_mismatch", 2)
    assert (await sidecar.delete(path("k"), if_revision=2)).ok() == {"revision": 3}
    (await sidecar.delete(path("k"))).problem(404)
    assert await put(sidecar, "k", 1, if_revision=0) == 4


async def test_a_write_under_a_lease_fails_once_the_lease_has_gone(sidecar):
    lease = {"name": "l", "token": (await sidecar.post("/v1/leases/l")).ok()["token"]}
    await put(sidecar, "k", {"n": 1}, lease=lease)

    (await sidecar.delete("/v1/leases/l")).ok()

    for method, body in (("PUT", {"value": 2}), ("PATCH", {"incr": {"n": 1}}), ("DELETE", {})):
        (await sidecar.call(method, path("k"), {**body, "lease": lease})).problem(409, "lease_lost")
    assert await value(sidecar, "k") == {"n": 1}


async def test_a_patch_keeps_the_ttl_and_a_put_replaces_it(fleet, sidecar):
    for key in ("patched", "replaced"):
        await put(sidecar, key, {}, ttl="1h")
    (await patch(sidecar, "patched", incr={"n": 1})).ok()
    await put(sidecar, "replaced", 1)
    await fleet.advance("1h")

    async def has_expired():
        return await value(sidecar, "patched") is None

    await eventually(has_expired)
    assert await value(sidecar, "replaced") == 1


async def test_the_pages_of_a_listing_are_of_one_moment(sidecar):
    for key in ("a/3", "a/1", "b", "a", "a/é", "a/2", "a0"):
        await put(sidecar, key, key)

    first = (await sidecar.get("/v1/state/s", prefix="a/", limit=2)).ok()
    await put(sidecar, "a/3", "changed")
    await put(sidecar, "a/4", "new")
    (await sidecar.delete(path("a/é"))).ok()
    second = (await sidecar.get("/v1/state/s", prefix="a/", limit=2, cursor=first["cursor"])).ok()

    assert [item["value"] for item in first["items"] + second["items"]] == ["a/1", "a/2", "a/3", "a/é"]
    assert (first["revision"], second["revision"], second["cursor"]) == (7, 7, None)


async def test_the_history_is_bounded_and_takes_no_current_value_with_it(fleet, sidecar):
    await configure(sidecar, history=5)
    await put(sidecar, "old", "kept")
    for number in range(40):
        await put(sidecar, f"brief{number}", number)
        (await sidecar.delete(path(f"brief{number}"))).ok()
    for number in range(10):
        await put(sidecar, "k", number)

    assert [await value(sidecar, key, at=86) for key in ("old", "k")] == ["kept", 4]
    for at in (85, 92):
        (await sidecar.get(path("k"), at=at)).problem(410, "history_gone")
    first = (await sidecar.get(path("k") + "/history", limit=4)).ok()
    rest = (await sidecar.get(path("k") + "/history", cursor=first["cursor"])).ok()
    assert [it["value"] for it in first["changes"] + rest["changes"]] == [9, 8, 7, 6, 5, 4]
    async with fleet.redis_client() as redis:
        assert [await redis.hlen(fleet.key(f"{part}:s")) for part in ("versions", "values", "current")] == [7, 7, 2]


async def test_a_history_says_when_it_has_lost_changes_of_its_key(sidecar):
    async def loss(key, **query):
        history = (await sidecar.get(path(key) + "/history", **query)).ok()
        return history["trimmed"], history["oldest_revision"]

    await configure(sidecar, history=3)
    await put(sidecar, "once", 1)
    for number in range(2):
        await put(sidecar, "often", number)
    assert await loss("often", limit=1) == (False, 0)

    for number in range(4):
        await put(sidecar, "often", number)
    assert [await loss(key) for key in ("often", "once", "never")] == [(True, 4), (False, 4), (False, 4)]
    assert await loss("often", cursor=2) == (True, 4)


async def test_keys_are_found_by_part_of_their_name_however_far_apart(sidecar):
    await write_many(sidecar, ["a/Nee.dle", "z/nee.DLE", "neexdle", *(f"k{number}" for number in range(2100))])

    first = (await sidecar.get("/v1/state/s", contains="NEE.d", limit=1)).ok()
    second = (await sidecar.get("/v1/state/s", contains="NEE.d", cursor=first["cursor"])).ok()

    assert [it["key"] for it in first["items"] + second["items"]] == ["a/Nee.dle", "z/nee.DLE"]
    assert second["cursor"] is None
    assert len((await sidecar.get("/v1/state/s", contains=".", prefix="z")).ok()["items"]) == 1


async def test_a_later_page_can_be_of_the_latest_revision_also_while_many_keys_expire(fleet, sidecar):
    await write_many(sidecar, "abc")
    cursor = (await sidecar.get("/v1/state/s", limit=1)).ok()["cursor"]
    await put(sidecar, "b", "new")
    await write_many(sidecar, [f"brief{number}" for number in range(500)], ttl_ms=3_600_000)
    await fleet.advance("2h")

    latest = (await sidecar.get("/v1/state/s", cursor=cursor, latest="true")).ok()
    pinned = (await sidecar.get("/v1/state/s", cursor=cursor)).ok()

    assert [(it["key"], it["value"]) for it in latest["items"]] == [("b", "new"), ("c", 1)]
    assert (latest["revision"], pinned["revision"], pinned["items"][0]["value"]) == (1004, 3, 1)
    assert "not both" in (await sidecar.get("/v1/state/s", at=1, latest="true")).problem(400)


async def test_a_repeated_patch_with_an_idempotency_key_counts_once(sidecar):
    for _ in range(2):
        reply = await sidecar.call("PATCH", path("k"), {"incr": {"n": 1}}, headers={"Idempotency-Key": "x"})

    assert (reply.ok(), await value(sidecar, "k")) == ({"revision": 1}, {"n": 1})


async def test_changes_are_announced_if_the_space_asks_and_audited_without_values(fleet):
    sidecar = await fleet.start(spaces__s__announce="true")
    await put(sidecar, "k", "secret")
    (await sidecar.put("/v1/state/quiet/k", {"value": 1})).ok()

    (event,) = await sidecar.events(types="sidecar.state.changed")
    assert event["data"] == {"space": "s", "key": "k", "revision": 1, "deleted": False}
    assert "secret" not in str(await eventually(lambda: fleet.audit("state.written")))
    assert [space["name"] for space in (await sidecar.get("/v1/spaces")).ok()["spaces"]] == ["s"]


async def test_an_acks_state_is_in_its_transaction(sidecar, other):
    await sidecar.subscribe()
    await sidecar.publish()
    await put(sidecar, "old", 1)
    delivery = await sidecar.take()
    writes = [
        {"space": "s", "key": "k", "value": {"n": 1}, "if_revision": 0},
        {"space": "s", "key": "k", "incr": {"n": 2}, "if_revision": 2},
        {"space": "s", "key": "old", "delete": True},
        {"space": "s", "key": "never", "delete": True},
    ]
    doomed = {"emit": [{"type": "out"}], "state": [*writes, {"space": "s", "key": "k", "add": {"n": [1]}}]}

    (await sidecar.settle("ack", delivery, doomed)).problem(409, "patch_mismatch")
    assert (await value(sidecar, "k"), await value(sidecar, "old"), await sidecar.events(types="out")) == (None, 1, [])

    replies = await asyncio.gather(*(it.ack(delivery, state=writes) for it in (sidecar, other)))
    assert [reply["revisions"] for reply in replies] == [[2, 3, 4, 0]] * 2
    assert (await value(other, "k"), await value(other, "old")) == ({"n": 3}, None)


async def test_bad_input_is_refused_by_name(sidecar):
    for method, target, body, status, cause in [
        ("PUT", "state/s/k", {}, 400, "'value'"),
        ("PUT", "state/s/k", {"valeu": 1}, 400, "nearest known one is 'value'"),
        ("PUT", "state/s/k", {"value": "x" * 600_000}, 413, "'value'"),
        ("PUT", "state/s/k", {"value": 1, "if_revision": -1}, 400, "'if_revision'"),
        ("PUT", "state/s/k", {"value": 1, "ttl": 0}, 400, "'ttl'"),
        ("PUT", "state/s/k", {"value": 1, "lease": {"name": "l"}}, 400, "token"),
        ("PUT", "state/s/a%0Ab", {"value": 1}, 400, "key"),
        ("PATCH", "state/s/k", {}, 400, "'incr'"),
        ("PATCH", "state/s/k", {"incr": {"n": "1"}}, 400, "'incr.n'"),
        ("PATCH", "state/s/k", {"incr": {"n": 1e300}}, 400, "'incr.n'"),
        ("PATCH", "state/s/k", {"add": {"seen": "a"}}, 400, "'add.seen'"),
        ("PATCH", "state/s/k", {"merge": []}, 400, "'merge'"),
        ("PATCH", "state/s/k", {"merge": {"n": 1}, "incr": {"n": 1}}, 400, "'incr.n'"),
        ("GET", "state/s/k?at=now", None, 400, "'at'"),
        ("GET", "state/s/k?max_staleness=-1", None, 400, "'max_staleness'"),
        ("GET", "state/s?cursor=1.zz", None, 400, "'cursor'"),
        ("GET", "watch/s?after=x", None, 400, "'after'"),
        ("PUT", "spaces/s", {"mode": "poll"}, 400, "pull, push"),
        ("PUT", "spaces/s", {"history": 0}, 400, "'history'"),
    ]:
        assert cause in (await sidecar.call(method, f"/v1/{target}", body)).problem(status)
        assert (await sidecar.get("/v1/state/s")).ok() == {"items": [], "revision": 0, "cursor": None}


async def test_spaces_without_settings_are_listed_on_request(sidecar):
    for name in "bc":
        (await sidecar.put(f"/v1/spaces/{name}", {})).ok()
    for name in "acd":
        (await sidecar.put(f"/v1/state/{name}/k", {"value": 1})).ok()
    (await sidecar.get("/v1/state/only-read")).ok()

    first = (await sidecar.get("/v1/spaces", all="true", limit=3)).ok()
    second = (await sidecar.get("/v1/spaces", all="true", limit=3, cursor=first["cursor"])).ok()
    assert [it["name"] for it in first["spaces"] + second["spaces"]] == list("abcd")
    assert second["cursor"] is None
    assert [it["name"] for it in (await sidecar.get("/v1/spaces")).ok()["spaces"]] == list("bc")
