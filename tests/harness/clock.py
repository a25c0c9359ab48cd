"""Moves one namespace's clock forward. `Fleet.advance` is the way in."""

import msgspec
import nats

from sidecar.core.formats.durations import milliseconds, parse_duration
from sidecar.core.redis.script_protocol import Signal

# `tx.lua` adds the field to Redis's time. Keys expire on Redis's own, so their time to live is cut by as much.
_ADVANCE = """
assert(redis.call("EXISTS", KEYS[1]) == 1, "start a sidecar before moving its namespace's clock")
for _, key in ipairs(redis.call("KEYS", ARGV[1])) do
  local left = redis.call("PTTL", key)
  if left >= 0 then redis.call("PEXPIRE", key, string.format("%d", left - ARGV[2])) end
end
redis.call("HINCRBY", KEYS[1], "test_clock_ms", ARGV[2])
"""


async def move_forward(fleet, duration):
    step_ms = milliseconds(parse_duration(duration))
    assert step_ms > 0, "fences follow the clock, so it only moves forward"
    async with fleet.redis_client() as redis:
        await redis.eval(_ADVANCE, 1, fleet.key("meta"), fleet.key("*"), step_ms)


async def read(fleet):
    async with fleet.redis_client() as redis:
        seconds, microseconds = await redis.time()
        return seconds + microseconds / 1e6 + int(await redis.hget(fleet.key("meta"), "test_clock_ms") or 0) / 1000


async def alert_processes(fleet):
    """Have sidecars in other processes look at their timers, which they do within a second."""
    connection = await nats.connect(fleet.nats.url)
    try:
        message = msgspec.msgpack.encode(("test", [Signal("timer_set", 0)]))
        await connection.publish(fleet.namespace.subject("signal.all"), message)
        await connection.flush()
    finally:
        await connection.close()
