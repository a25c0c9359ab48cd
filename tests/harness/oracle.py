"""Rebuilds a namespace from its journal into a second prefix, and holds that against the original, key by key."""

import asyncio
import reprlib
import secrets

import msgspec
import nats
import orjson

from sidecar.core.journal import JOURNAL
from sidecar.core.journal.messages import head_of, verified
from sidecar.core.namespace import Namespace
from tests.harness.scripts import Scripts

_GETS_AT_ONCE = 32
_SHOWN = 12

# One script, so that no key expires between its two readings. Equal values may still differ in their dumps.
_READ_SUSPECTS = """
local READ = { string = { "GET" }, hash = { "HGETALL" }, set = { "SMEMBERS" }, list = { "LRANGE", 0, -1 },
  zset = { "ZRANGE", 0, -1, "WITHSCORES" } }
local clock = redis.call("TIME")
local function read(key)
  local kind, deadline = redis.call("TYPE", key).ok, redis.call("PEXPIRETIME", key)
  -- Redis keeps a key through the millisecond of its deadline, but removes one at once that is given that deadline.
  if deadline >= 0 and deadline <= clock[1] * 1000 + clock[2] / 1000 then kind, deadline = "none", -2 end
  local value = READ[kind] and redis.call(READ[kind][1], key, unpack(READ[kind], 2)) or {}
  return { kind, deadline, value }
end
local function differs(how, name) return redis.call(how, ARGV[1] .. name) ~= redis.call(how, ARGV[2] .. name) end
local seen, suspects = {}, {}
for _, prefix in ipairs(ARGV) do
  for _, key in ipairs(redis.call("KEYS", prefix .. "*")) do
    local name = string.sub(key, #prefix + 1)
    local is_skipped = seen[name] or string.find(name .. ":", "^journal:")
    if not is_skipped and (differs("PEXPIRETIME", name) or differs("DUMP", name)) then
      table.insert(suspects, { name, read(ARGV[1] .. name), read(ARGV[2] .. name) })
    end
    seen[name] = true
  end
end
return suspects
"""

_short = reprlib.Repr()
_short.maxother = 160


def _facts(kind, deadline, value):
    """What a key holds, as a flat mapping."""
    if kind in (b"hash", b"zset"):
        parts = dict(zip(value[::2], value[1::2], strict=True))
    elif kind == b"set":
        parts = dict.fromkeys(value, "a member")
    else:
        parts = {"value": value} if kind == b"string" else dict(enumerate(value))
    return {"type": kind.decode(), "expiry": deadline, **parts}


async def differences(redis, original, rebuilt):
    """A line for each thing that differs between the keys of two prefixes."""
    lines = []
    for name, *both in sorted(await redis.eval(_READ_SUSPECTS, 0, original, rebuilt), key=lambda it: it[0]):
        was, now = (_facts(*it) for it in both)
        for part in (was | now) if was["type"] == now["type"] else ["type"]:
            if was.get(part) != now.get(part):
                shown = map(_short.repr, (part, was.get(part), now.get(part)))
                lines.append("{}: {} is {}, but rebuilt {}".format(name.decode(errors="replace"), *shown))
    return lines


async def assert_alike(redis, original, rebuilt):
    if lines := await differences(redis, original, rebuilt):
        raise AssertionError(
            "\n  ".join([f"The journal does not add up to Redis, in {len(lines)} places:", *lines[:_SHOWN]])
        )


def spare_prefix():
    return Namespace(f"rebuilt-{secrets.token_hex(6)}").key_prefix


async def remove_keys(redis, prefix):
    if keys := await redis.keys(f"{prefix}*"):
        await redis.unlink(*keys)


async def _step(scripts, status, **args):
    seen = {"phase": status["phase"], "term": status.get("term")}
    about = {"seen": seen, "format": JOURNAL.format, "features": JOURNAL.feature}
    return await scripts.call(args.pop("script", "replay_journal"), about | args, unjournalled=True)


async def _wipe(scripts, head):
    """Prepare for a replay from the snapshot that this message names."""
    status = await scripts.call("read_journal", {}, unjournalled=True)
    status = await _step(scripts, status, script="wipe_for_journal", generation=head.generation, base=head.base)
    while status.get("is_wiping"):
        status = await _step(scripts, status)


async def replay(scripts, first, bodies):
    """Have a closed Redis take in the messages from position `first` on. Returns its status."""
    status = await scripts.call("read_journal", {}, unjournalled=True)
    for start in range(0, len(bodies), _GETS_AT_ONCE):
        messages = [msgspec.Raw(body) for body in bodies[start : start + _GETS_AT_ONCE]]
        status = await _step(scripts, status, first=first + start, messages=messages)
    while not await scripts.call("end_replay", unjournalled=True):
        pass
    return status


async def assert_rebuilds(original, head, bodies):
    """`bodies` are the messages from the start of the snapshot that `head` names."""
    rebuilt, first = Scripts(original.redis, spare_prefix()), head.base.position
    try:
        await _wipe(rebuilt, head)
        status = await replay(rebuilt, first, bodies)
        is_through = status["is_whole"] and status["position"] == first + len(bodies) - 1
        assert is_through, f"The journal cannot be replayed to its end: {status}"
        await assert_alike(original.redis, original.prefix, rebuilt.prefix)
    finally:
        await remove_keys(original.redis, rebuilt.prefix)


async def _stored_messages(fleet):
    """The bodies in the journal's stream, by position."""
    stream, bodies = fleet.namespace.stream("journal"), {}
    connection = await nats.connect(fleet.nats.url)
    try:
        state = (await connection.jetstream().stream_info(stream)).state
        for start in range(max(state.first_seq, 1), state.last_seq + 1, _GETS_AT_ONCE):
            positions = range(start, min(start + _GETS_AT_ONCE, state.last_seq + 1))
            asked = (
                connection.request(f"$JS.API.DIRECT.GET.{stream}", orjson.dumps({"seq": it}), 30) for it in positions
            )
            found = (bytes(verified(reply.data)) for reply in await asyncio.gather(*asked))
            bodies.update(zip(positions, found, strict=True))
    finally:
        await connection.close()
    return bodies


async def check(fleet):
    """For a fleet whose sidecars are all gone. False if it has no journal in force, and so nothing to compare."""
    async with fleet.redis_client() as redis:
        original = Scripts(redis, fleet.key(""))
        if (await original.call("read_journal", {}, unjournalled=True))["phase"] in ("none", "off", "starting"):
            return False
        stored = await _stored_messages(fleet)
        heads = [head_of(body) for body in stored.values()]
        last = next((head for head in reversed(heads) if head.last), None)
        if not (last and last.base):
            return False
        bodies = [body for position, body in stored.items() if position >= last.base.position]
        tail = await original.raw("read_tail", {"head": last, "previous": heads[-1].id}, unjournalled=True)
        if bytes(tail) != msgspec.msgpack.encode(None):
            bodies.append(bytes(tail))
        await assert_rebuilds(original, last, bodies)
    return True
