"""How much Redis does at once for patches. Work is counted, since a clock would measure the machine."""

import asyncio
import json
import random
from pathlib import Path

import sidecar.work.state as state_package
from sidecar.work.state import store
from sidecar.work.state.models import PatchMismatch
from sidecar.work.state.patches import apply_patch
from sidecar.work.state.writes import parse_patch
from tests.work.state.calls import count_scripts, patch, path, put, value

MEMBERS = [f"id-{number:06}" for number in range(20_000)]

COUNTING = """
local calls, copied, string, plain = 0, 0, {}, string
for name, original in pairs(plain) do
  string[name] = function(...)
    local results = { original(...) }
    calls, copied = calls + 1, copied + (type(results[1]) == "string" and #results[1] or 0)
    return unpack(results)
  end
end
local tx, modules, loaded = { text = tostring, spend = tostring }, {}, {}
local function use(name)
  loaded[name] = loaded[name] or modules[name]()
  return loaded[name]
end
"""


async def string_work(fleet, document, steps):
    """How many calls to Lua's string library a patch makes, and how many bytes those return."""
    modules = (Path(state_package.__file__).parent / "lua" / "lib").glob("*.lua")
    program = COUNTING + "".join(f"function modules.{it.stem}()\n{it.read_text()}\nend\n" for it in modules)
    program += 'assert(use("patch")(ARGV[1], cjson.decode(ARGV[2]))) return { calls, copied }'
    async with fleet.redis_client() as redis:
        return await redis.eval(program, 0, document, json.dumps(steps))


async def test_adding_to_a_large_set_does_no_string_work_for_each_member(fleet):
    steps = [("add", "seen", ['"new"', '"id-000007"', "7"]), ("remove", "seen", ['"absent"']), ("incr", "n", "1")]

    calls, _ = await string_work(fleet, json.dumps({"seen": MEMBERS[:10_000]}), steps)

    assert calls < 200


async def test_a_deep_member_is_not_copied_at_each_level(fleet):
    document = '{"set":[%s]}' % ("[" * 100 + json.dumps(MEMBERS[:2000]) + "]" * 100)

    _, copied = await string_work(fleet, document, [("add", "set", ["[]"])])

    assert copied < 20 * len(document)


async def test_heavy_calls_are_spread_over_batches_in_order_and_light_ones_are_not(sidecar):
    await put(sidecar, "heavy", {"seen": MEMBERS})
    scripts, batches = sidecar.daemon.kernel.scripts, []

    async def note(reply):
        batches.append(sum(signal.channel == "state_changed" for signal in reply.signals))

    async def revisions(key):
        batches.clear()
        writes = [parse_patch("s", key, b'{"add":{"seen":[%d]}}' % number) for number in range(20)]
        return await asyncio.gather(*(scripts.call(store.WRITE, write) for write in writes))

    scripts.on_reply.append(note)

    assert await revisions("heavy") == list(range(2, 22))
    assert max(batches) <= 4
    assert (await revisions("light"), max(batches)) == (list(range(22, 42)), 20)
    assert (await value(sidecar, "heavy"))["seen"] == MEMBERS + list(range(20))


async def test_an_ack_may_patch_only_so_many_bytes_and_any_one_patch_fits(sidecar):
    await sidecar.subscribe()
    await sidecar.publish()
    delivery = await sidecar.take()
    await put(sidecar, "k", {"seen": MEMBERS})
    writes = [{"space": "s", "key": "k", "add": {"seen": [number]}} for number in range(6)]

    assert "1 MiB" in (await sidecar.settle("ack", delivery, {"state": writes})).problem(413, "too_large")
    assert (await sidecar.ack(delivery, state=writes[:3]))["revisions"] == [2, 3, 4]
    await put(sidecar, "k", {"a": "x" * 524_000})
    (await patch(sidecar, "k", merge={"a": "y" * 524_000})).ok()


async def test_the_sidecar_and_redis_make_the_same_bytes_of_a_patch(sidecar):
    rng = random.Random(3)
    names = ['"a"', '"\\u0061"', '"é/"', '"q\\"\\\\"', '""', '"}:,"']
    atoms = ["1", "1.0", "10e-1", "0.1", "-0", "0", "true", "null", '"1"', '"a,]"', '"\\u0031"', "[]", "[ 1 ]", "{}"]
    atoms += ['{"a":1,"b":["]"]}', '{ "b":["]"], "a":1.0 }', "9007199254740991", "12345678901234567891", "1e999"]

    def spaced(texts):
        return ",".join(rng.choice(["", " ", "\n"]) + text + rng.choice(["", " "]) for text in texts)

    def a_list(least=0):
        return f"[{spaced(rng.choices(atoms, k=rng.randint(least, 6)))}]"

    outcomes = set()
    for _ in range(250):
        fields = [f"{name} : {rng.choice([rng.choice(atoms), a_list()])}" for name in rng.choices(names, k=4)]
        document = rng.choice([f"{{{spaced(fields)}}}"] * 10 + ["{ }", "[1]"])
        operands = {"merge": rng.choice(atoms), "incr": rng.choice(["1", "0.2"]), "add": a_list(1), "remove": a_list(1)}
        steps = zip(rng.sample(list(operands), 2), rng.sample(names[1:], 2), strict=True)
        body = ("{" + ",".join(f'"{it}":{{{name}:{operands[it]}}}' for it, name in steps) + "}").encode()
        await sidecar.daemon.kernel.scripts.call(store.WRITE, {"space": "s", "key": "k", "value": document})

        reply = await patch(sidecar, "k", body)

        outcomes.add(reply.status)
        try:
            expected = apply_patch(document, parse_patch("s", "k", body).steps)
        except PatchMismatch as mismatch:
            assert reply.problem(409) == mismatch.detail
        else:
            assert f'"value":{expected},"revision"' in (await sidecar.get(path("k"))).body.decode()
    assert outcomes == {200, 409}


async def test_patches_that_are_too_much_for_redis_are_handed_over_and_all_apply(sidecar, other):
    await put(sidecar, "k", {"seen": MEMBERS})
    scripts = count_scripts(sidecar)
    (await patch(sidecar, "k", remove={"seen": [MEMBERS[0]]})).ok()
    assert scripts["write_state"] == 2

    heavy = [patch(it, "k", remove={"seen": [MEMBERS[n + 1]]}) for n, it in enumerate([sidecar, other] * 2)]
    replies = await asyncio.gather(*heavy, *(patch(it, "k", incr={"n": 1}) for it in [sidecar, other] * 3))

    assert sorted(reply.ok()["revision"] for reply in replies) == list(range(3, 13))
    assert await value(sidecar, "k") == {"seen": MEMBERS[5:], "n": 6}
    reply = await patch(sidecar, "k", add={"seen": ["x"], "n": [1]}, remove={"seen": [MEMBERS[9]]})
    assert (reply.status, reply.json["field"]) == (409, "n")


async def test_a_value_that_is_replaced_while_its_patch_is_handed_over_is_patched_anew(sidecar, other):
    await put(sidecar, "k", {"seen": MEMBERS})
    scripts = sidecar.daemon.kernel.scripts

    async def replace_once(reply):
        if any(result.refusal for result in reply.results):
            scripts.on_reply.remove(replace_once)
            await put(other, "k", {"seen": MEMBERS[:2]})

    scripts.on_reply.append(replace_once)

    assert (await patch(sidecar, "k", remove={"seen": [MEMBERS[0]]})).ok() == {"revision": 3}
    assert await value(sidecar, "k") == {"seen": [MEMBERS[1]]}


async def test_an_ack_whose_patches_are_handed_over_is_still_all_or_nothing(sidecar):
    await sidecar.subscribe()
    await sidecar.publish()
    delivery = await sidecar.take()
    await put(sidecar, "k", {"seen": MEMBERS})
    writes = [
        {"space": "s", "key": "small", "value": {"n": 1}},
        {"space": "s", "key": "k", "remove": {"seen": [MEMBERS[0]]}},
        {"space": "s", "key": "small", "incr": {"n": 1}},
        {"space": "s", "key": "k", "add": {f"set{n}": list(range(500)) for n in range(11)}},
    ]

    failing = [*writes, {"space": "s", "key": "small", "add": {"n": [1]}}]
    (await sidecar.settle("ack", delivery, {"state": failing})).problem(409, "patch_mismatch")
    assert (await sidecar.ack(delivery, state=writes))["revisions"] == [2, 3, 4, 5]

    result = await value(sidecar, "k")
    assert (await value(sidecar, "small"), result["seen"], len(result)) == ({"n": 2}, MEMBERS[1:], 12)
