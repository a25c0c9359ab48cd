"""Moves one namespace's clock forward. `Fleet.advance` is the way in."""

import msgspec
import nats

from sidecar.core.formats.durations import milliseconds, parse_duration
from sidecar.core.redis.script_protocol import Signal
from tests.harness.scripts import Scripts


async def move_forward(fleet, duration):
    step_ms = milliseconds(parse_duration(duration))
    assert step_ms > 0, "fences follow the clock, so it only moves forward"
    async with fleet.redis_client() as redis:
        await Scripts(redis, fleet.key("")).call("move_clock", {"step_ms": step_ms})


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
