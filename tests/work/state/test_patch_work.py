"""How much Redis does at once for patches. Work is counted, since a clock would measure the machine."""

import asyncio
import json
from pathlib import Path

import sidecar.work.state as state_package
from sidecar.work.state import store
from sidecar.work.state.writes import parse_patch
from tests.work.state.calls import patch, put, value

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
local tx, modules = { text = tostring }, {}
local function use(name) return modules[name]() end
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

    calls, _ = await string_work(fleet, json.dumps({"seen": MEMBERS}), steps)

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

    assert (await revisions("heavy"), max(batches)) == (list(range(2, 22)), 1)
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
