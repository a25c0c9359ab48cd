import asyncio

from tests.harness.faults import until_audited
from tests.messaging.schemas.calls import ORDER, put, record, register


async def test_a_version_is_stored_once_and_never_changes(fleet, sidecar, other):
    text = b'{"type":"number","maximum":12345678901234567890.10,"title":"a  \xc3\xa9"}'
    first = await register(sidecar, text)

    rewritten = b'{\n "title": "a  \\u00e9", "maximum": 1234567890123456789.01e1,\n "type": "number"}'
    assert (await put(other, rewritten)).ok(200) == first
    (await put(other, text.replace(b".10", b".11"))).problem(409, "schema_exists")
    (await put(other, {"type": "string"})).problem(409, "schema_exists")
    assert text in (await other.get("/v1/schemas/job.ready/1.0.0")).body
    (await other.get("/v1/schemas/job.ready/1.0.1")).problem(404, "not_found")
    (audited,) = await until_audited(fleet, "schema.registered")
    assert (audited["agent"], audited["type"], audited["version"]) == ("first", "job.ready", "1.0.0")


async def test_a_repeat_with_the_same_key_gets_the_first_answer(fleet, sidecar):
    twin, key = await fleet.start("first"), {"Idempotency-Key": "k"}
    first = await register(sidecar, headers=key)

    assert (await put(twin, headers=key)).ok(201) == first
    assert (await put(twin, {"type": "string"}, headers=key)).ok(201) == first
    assert (await twin.get("/v1/schemas/job.ready/1.0.0")).ok()["schema"] == ORDER


async def test_bad_input_is_refused_with_its_cause(sidecar):
    for version in ("1", "1.0", "v1.0.0", "01.0.0", "1.0.0-", "1.0.0-01", "1.0.0+b", "1.0.0%0A", "1.0." + "9" * 70):
        assert "version" in (await put(sidecar, version=version)).problem(400, "invalid_request")
    for type in ("sidecar.job.failed", "a..b", "a.*"):
        assert "type" in (await put(sidecar, type=type)).problem(400, "invalid_request")
    for schema, cause in [
        (b"", "must be the JSON Schema"),
        (b"{", "not valid JSON"),
        ([], "JSON object"),
        ("{}", "JSON object"),
        (b'{"type":"string","type":"number"}', "twice"),
        (record(n="integr"), "/properties/n/type"),
        ({"required": "n"}, "/required"),
        ({"properties": [1], "allOf": 3, "$ref": 4, "$id": 5}, "not of type"),
        ({"pattern": "("}, "/pattern"),
        ({"pattern": "(?=a)b"}, "linear time"),
        ({"patternProperties": {r"(a)\1": {}}}, "linear time"),
        ({"$ref": "#/$defs/absent"}, "#/$defs/absent"),
        ({"$ref": "#absent"}, "#absent"),
        (b'{"not":' * 200 + b"{}" + b"}" * 200, "nested too deeply"),
    ]:
        assert cause in (await put(sidecar, schema)).problem(400, "invalid_request"), schema
    (await put(sidecar, {"title": "x" * 131072})).problem(413, "too_large")
    (await sidecar.get("/v1/schemas", cursor="6162")).problem(400, "invalid_request")
    assert (await sidecar.get("/v1/schemas")).ok() == {"schemas": [], "cursor": None}


async def test_lists_are_paged_in_version_order(sidecar, other):
    versions = ["1.2.0", "1.10.0-rc.1", "1.10.0", "2.0.0", "10.0.0"]
    for version in reversed(versions):
        await register(sidecar, version=version, type="a")
    await register(sidecar, True, type="a.b")

    listed, cursor = [], None
    for _ in range(3):
        page = (await other.get("/v1/schemas", limit=2, cursor=cursor)).ok()
        listed, cursor = listed + page["schemas"], page["cursor"]

    assert cursor is None
    assert [it["version"] for it in listed] == [*versions, "1.0.0"]
    assert [it["version"] for it in listed if it["default"]] == ["1.10.0", "1.0.0"]
    assert (await other.get("/v1/schemas/a")).ok()["schemas"] == listed[:5]
    assert (await other.get("/v1/schemas/b")).ok()["schemas"] == []


async def test_a_breaking_change_needs_a_new_major(sidecar):
    await register(sidecar, record(lines={"type": "array", "items": record(sku="string")}))
    breaking = record(lines={"type": "array", "items": record(sku="integer")})

    reply = await put(sidecar, breaking, "1.1.0")

    assert "sku" in reply.problem(409, "schema_incompatible")
    assert (reply.json["path"], reply.json["conflicts_with"]) == ("/lines/*/sku", "1.0.0")
    await register(sidecar, breaking, "10.0.0")


async def test_a_version_between_two_others_must_suit_both(sidecar):
    await register(sidecar, record(a="string"), "1.0.0")
    await register(sidecar, record(a="string", b="string"), "1.10.0")

    for schema, conflict in [
        (record(), "1.0.0"),
        (record(a="string", c="string"), "1.10.0"),
        (record(a="string", b="integer"), "1.10.0"),
    ]:
        reply = await put(sidecar, schema, "1.2.0")
        reply.problem(409, "schema_incompatible")
        assert reply.json["conflicts_with"] == conflict
    await register(sidecar, record(a="string"), "1.2.0")


async def test_of_two_sidecars_that_register_conflicting_schemas_at_once_one_wins(sidecar, other):
    await asyncio.gather(register(sidecar, type="warm.a"), register(other, type="warm.b"))
    for number in range(20):
        version = "1.1.0" if number % 2 else "1.0.0"
        replies = await asyncio.gather(
            put(sidecar, record(n="string"), "1.0.0", f"t{number}"),
            put(other, record(n="integer"), version, f"t{number}"),
        )
        assert sorted(reply.status for reply in replies) == [201, 409]


async def test_compatible_versions_that_arrive_at_once_all_register(sidecar, other):
    large = ORDER | {"title": "x" * 100_000}
    await asyncio.gather(*(register((sidecar, other)[it % 2], large, f"1.{it}.0") for it in range(24)))

    assert len((await other.get("/v1/schemas")).ok()["schemas"]) == 24
