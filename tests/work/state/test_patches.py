import asyncio
import json
import random

import pytest

from tests.work.state.calls import patch, path, put, value


async def test_concurrent_counters_sets_and_fields_all_converge(sidecar, other):
    def change(n):
        return {"incr": {"n": 1}, "add": {"seen": [n % 10]}, "merge": {f"f{n % 3}": n % 3}}

    replies = await asyncio.gather(*(patch(it, "k", change(n)) for n, it in enumerate([sidecar, other] * 50)))

    assert sorted(reply.ok()["revision"] for reply in replies) == list(range(1, 101))
    result = await value(sidecar, "k")
    assert (sorted(result.pop("seen")), result) == (list(range(10)), {"n": 100, "f0": 0, "f1": 1, "f2": 2})


async def test_untouched_fields_and_members_keep_their_bytes(sidecar):
    untouched = b' "big" : 123456789012345678901234567890 ,"\\u00e9\\"":[ 1.0,{"}":"],\\\\"} ],"e":{}'
    (await sidecar.put(path("k"), b'{"value":{%b,"n":0.1,"set":[1.50,"\\u0061"],"x":1,"x":2}}' % untouched)).ok()

    (await patch(sidecar, "k", incr={"n": 0.2}, add={"set": ["a", "b"]}, merge={"x": None})).ok()

    expected = b'{%b,"n":0.30000000000000004,"set":[1.50,"\\u0061","b"]}' % untouched
    assert expected in (await sidecar.get(path("k"))).body


@pytest.mark.parametrize(
    ("stored", "change"),
    [
        ({"f": "text"}, {"incr": {"f": 1}}),
        ({"f": None}, {"incr": {"f": 1}}),
        ({"f": 2**53}, {"incr": {"f": 1}}),
        ({"f": 1}, {"add": {"f": [1]}}),
        ({"f": {}}, {"remove": {"f": [1]}}),
        ([1], {"merge": {"f": 1}}),
    ],
    ids=str,
)
async def test_a_patch_that_does_not_fit_names_the_field_and_changes_nothing(sidecar, stored, change):
    await put(sidecar, "k", stored)

    reply = await patch(sidecar, "k", {"merge": {"other": 1}} | change)

    assert ('"f"' in reply.problem(409, "patch_mismatch"), reply.json["field"]) == (True, "f")
    assert (await sidecar.get(path("k"))).ok()["revision"] == 1


async def test_a_patch_cannot_grow_a_value_past_the_limit(sidecar):
    await put(sidecar, "k", {"a": "x" * 300_000})

    (await patch(sidecar, "k", merge={"b": "x" * 300_000})).problem(413, "too_large")


async def test_random_patches_agree_with_a_model(sidecar):
    rng = random.Random(5)
    names = ["a", "é", 'q"\\', "", "}:,", "\x00", "😀/"]
    atoms = [0, -7, 2.5, "", "a,]", 'é"\\', True, None, [], {}, [1, [2]], {"k": [1], "j": "}"}]

    def same(one, another):
        return json.dumps(one, sort_keys=True) == json.dumps(another, sort_keys=True)

    def spelt(document):
        return json.dumps(
            document, indent=rng.choice([None, 1]), ensure_ascii=rng.random() < 0.5, sort_keys=rng.random() < 0.5
        ).encode()

    for _ in range(40):
        model = {name: rng.choice(atoms) for name in rng.sample(names, rng.randint(0, 4))}
        (await sidecar.put(path("k"), spelt({"value": model}))).ok()
        for _ in range(12):
            operation, name = rng.choice(["merge", "incr", "add", "remove"]), rng.choice(names)
            operand = {"merge": rng.choice(atoms), "incr": rng.choice([1, -3, 0.5])}.get(
                operation, rng.choices(atoms, k=3)
            )
            before = model.get(name, 0 if operation == "incr" else [])
            fits = operation == "merge" or type(before) in ((int, float) if operation == "incr" else (list,))

            assert (await patch(sidecar, "k", spelt({operation: {name: operand}}))).status == (200 if fits else 409)

            if operation == "merge":
                model[name] = operand
                if operand is None:
                    del model[name]
            elif fits and operation == "incr":
                model[name] = before + operand
            elif fits and operation == "add":
                model[name] = list(before)
                for member in operand:
                    model[name] += [] if any(same(member, it) for it in model[name]) else [member]
            elif fits and name in model:
                model[name] = [it for it in before if not any(same(member, it) for member in operand)]
            assert await value(sidecar, "k") == model


@pytest.mark.parametrize(
    ("spellings", "different"),
    [
        (["1", "1.0", "1e0", "10E-1", "0.01e+2"], ["-1", "10", "0.1", '"1"', "true", "[1]"]),
        (["0", "-0", "0.0", "0e7"], ["1e-400", "false", "null"]),
        (["1200", "12e2", "1200.00"], ["12", "120"]),
        (["12345678901234567890", "1.234567890123456789e19"], ["12345678901234567891"]),
        (['{"a":[1.0],"b":"/"}', '{ "b" : "\\/" , "a" : [ 1 ] }'], ['{"a":"/","b":[1]}', '["a",[1],"b","/"]']),
        (['["]",""]', '["\\u005d", ""]'], ['["","]"]', '["]"]', '[["]"],""]']),
    ],
    ids=lambda texts: texts[0],
)
async def test_equal_values_are_one_member_however_they_are_spelt(sidecar, spellings, different):
    async def after(operation, members):
        (await patch(sidecar, "k", f'{{"{operation}":{{"set":[{",".join(members)}]}}}}'.encode())).ok()
        return (await sidecar.get(path("k"))).body.decode()

    await after("add", spellings[:1])

    assert f'"set":[{",".join(spellings[:1] + different)}]' in await after("add", spellings + different)
    assert f'"set":[{",".join(different)}]' in await after("remove", spellings[-1:])


async def test_a_patched_field_keeps_the_spelling_of_its_name(sidecar):
    (await sidecar.put(path("k"), b'{"value":{"a/b":1, "\\u0063" : 1}}')).ok()

    (await patch(sidecar, "k", incr={"a/b": 1, "c": 1, "new/\\/": 1})).ok()

    assert b'{"a/b":2, "\\u0063" : 2,"new/\\\\/":1}' in (await sidecar.get(path("k"))).body
    assert '"a/b"' in (await patch(sidecar, "k", add={"a/b": [1]})).problem(409)
    assert '"a/b"' in (await sidecar.put(path("a/b"), {"value": 1, "if_revision": 1})).problem(412)
