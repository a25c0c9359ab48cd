"""Where a text is stored in a namespace."""

import re
import zlib
from contextlib import suppress

import nats.js.errors

_READS = {
    b"string": lambda redis, key: redis.get(key),
    b"hash": lambda redis, key: redis.hgetall(key),
    b"list": lambda redis, key: redis.lrange(key, 0, -1),
    b"set": lambda redis, key: redis.smembers(key),
    b"zset": lambda redis, key: redis.zrange(key, 0, -1),
}


def _inflated(body):
    """With whatever zlib or gzip has packed inside it."""
    parts = [body]
    for start in re.finditer(b"\x78\x01|\x1f\x8b", body):
        with suppress(zlib.error):
            parts.append(zlib.decompressobj(wbits=47).decompress(body[start.start() :]))
    return b"".join(parts)


async def places_of(fleet, marker):
    """The kinds of Redis's keys that have it, and the roles of the streams."""
    places = set()
    async with fleet.redis_client() as redis:
        for key in await redis.keys(fleet.key("*")):
            read = _READS.get(await redis.type(key))
            if read and marker in repr((key, await read(redis, key))):
                places.add(key.decode().removeprefix(fleet.key("")).split(":")[0])
    async with fleet.jetstream() as jetstream:
        for info in await jetstream.streams_info():
            name = info.config.name
            if fleet.namespace.stream("") not in name:
                continue
            for sequence in range(max(info.state.first_seq, 1), info.state.last_seq + 1):
                with suppress(nats.js.errors.NotFoundError):
                    if marker.encode() in _inflated((await jetstream.get_msg(name, sequence)).data or b""):
                        places.add(f"stream {name.rpartition('_')[2]}")
                        break
    return places
