import asyncio
import json
import random
from pathlib import Path

import psutil

from sidecar.messaging.schemas.judge import CACHED_VALIDATORS, Judge
from sidecar.messaging.schemas.protocol import Validate
from tests.harness.waiting import eventually
from tests.messaging.schemas.calls import put, record, refused, register, send, service


def chain(length, link):
    """Definitions that each refer to the next."""
    links = {f"d{it}": link({"$ref": f"#/$defs/d{it + 1}"}) for it in range(length)}
    return {"$ref": "#/$defs/d0", "$defs": links | {f"d{length}": {"type": "integer"}}}


async def test_a_reference_fetches_nothing(sidecar, tmp_path):
    callers = []
    file = tmp_path / "schema.json"
    file.write_text("{}")

    async with await asyncio.start_server(lambda _, it: (callers.append(it), it.close()), "127.0.0.1", 0) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/schema.json"
        for address in (url, file.as_uri(), str(file)):
            for schema in (
                {"$ref": address},
                {"$dynamicRef": address},
                {"$defs": {"unused": {"$ref": address}}},
                {"$ref": "#/hidden", "hidden": {"$ref": address}},
                {"$id": address.replace("schema.json", "own.json"), "items": {"$ref": "schema.json"}},
            ):
                assert "nothing is fetched" in (await put(sidecar, schema)).problem(400, "invalid_request")
            (await put(sidecar, {"$schema": address})).problem(400, "invalid_request")
        await register(sidecar, {"$id": url, "$defs": {"n": {"type": "integer"}}, "items": {"$ref": url + "#/$defs/n"}})
        await refused(sidecar, ["1"])

    assert callers == []


async def test_references_inside_the_document_work(sidecar):
    tree = record(["n"], n={"$ref": "#count"}, children={"type": "array", "items": {"$ref": "#"}})
    await register(sidecar, tree | {"$defs": {"n": {"$anchor": "count", "type": "integer"}}})
    data = {"n": 0}
    for _ in range(60):
        data = {"n": 1, "children": [data]}

    (await send(sidecar, data)).ok(202)
    assert (await refused(sidecar, {"n": 1, "children": [{"n": "2"}]}))["path"] == "/children/0/n"


async def test_a_property_or_constant_named_ref_is_no_reference(sidecar):
    await register(sidecar, {"properties": {"$ref": {"const": {"$ref": "elsewhere"}}}})

    (await send(sidecar, {"$ref": {"$ref": "elsewhere"}})).ok(202)


async def test_references_that_loop_or_multiply_on_the_spot_are_refused(sidecar):
    for schema, cause in [
        ({"$ref": "#"}, "cycle"),
        ({"$defs": {"a": {"not": {"$ref": "#/$defs/b"}}, "b": {"anyOf": [{"$ref": "#/$defs/a"}]}}}, "cycle"),
        (chain(40, lambda it: {"allOf": [it, it]}), "expand"),
        (chain(200, lambda it: it), "too deep"),
        (chain(3000, lambda it: it), "too deep"),
    ]:
        assert cause in (await put(sidecar, schema)).problem(400, "invalid_request")


async def test_a_pattern_does_not_backtrack(sidecar):
    await register(sidecar, {"pattern": "^(a+)+$"})

    assert "does not match" in (await refused(sidecar, "a" * 100_000 + "b"))["detail"]


async def test_references_that_multiply_with_the_depth_of_the_data_get_an_answer(sidecar):
    await register(sidecar, chain(60, lambda it: {"anyOf": [{"items": it}, {"contains": it}]}))

    await refused(sidecar, b"[" * 60 + b'"x"' + b"]" * 60)
    (await send(sidecar, [1])).ok(202)


async def test_a_check_that_is_too_costly_fails_alone(sidecar):
    await register(sidecar, {"pattern": "a[ab]{20000}c"})
    await register(sidecar, type="job.plain")
    noise = "".join(random.Random(1).choices("ab", k=500_000))

    costly, plain = await asyncio.gather(refused(sidecar, noise), send(sidecar, {"n": 1}, type="job.plain"))

    assert "CPU time" in costly["detail"]
    plain.ok(202)
    (await send(sidecar, 1)).ok(202)


async def test_a_checker_that_is_killed_is_replaced_unnoticed(sidecar):
    await register(sidecar)
    service(sidecar).checker.process.kill()

    (await send(sidecar, {"n": 1})).ok(202)
    await refused(sidecar, {})


async def test_the_validator_is_loaded_only_for_a_schema_and_ends_with_the_sidecar(fleet):
    sidecar = await fleet.spawn()
    process = psutil.Process(sidecar.process.pid)
    await sidecar.publish()
    assert process.children() == []

    await register(sidecar)
    await refused(sidecar, {})
    (checker,) = process.children()
    if (maps := Path(f"/proc/{process.pid}/maps")).exists():
        assert "jsonschema_rs" not in maps.read_text()
    sidecar.kill()

    def has_ended():
        try:
            return checker.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    await eventually(has_ended)


def test_the_least_recently_used_validator_is_dropped():
    judge = Judge()
    for number in range(CACHED_VALIDATORS + 1):
        judge.answer(Validate(str(number), b"0", json.dumps({"const": number}).encode()))
        assert not judge.answer(Validate("0", b"0")).needs_schema

    assert judge.answer(Validate("1", b"0")).needs_schema
    assert judge.answer(Validate("2", b"0")).objection
