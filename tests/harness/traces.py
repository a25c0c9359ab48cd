"""Where a text is stored in a namespace."""

import asyncio
import re
import zlib
from contextlib import suppress

import nats.js.errors

_AT_ONCE = 32
_READS = {
    b"string": lambda redis, key: redis.get(key),
    b"hash": lambda redis, key: redis.hgetall(key),
    b"list": lambda redis, key: redis.lrange(key, 0, -1),
    b"set": lambda redis, key: redis.smembers(key),
    b"zset": lambda redis, key: redis.zrange(key, 0, -1),
    b"stream": lambda redis, key: redis.xrange(key),
}


def _inflated(body):
    """With whatever zlib or gzip has packed inside it."""
    parts = [body]
    for start in re.finditer(b"\x78\x01|\x1f\x8b", body):
        with suppress(zlib.error):
            parts.append(zlib.decompressobj(wbits=47).decompress(body[start.start() :]))
    return b"".join(parts)


async def places_of(fleet, marker):
    async with fleet.redis_client() as redis, fleet.jetstream() as jetstream:
        return (await search(redis, jetstream, fleet.namespace, [marker]))[marker]


async def search(redis, jetstream, namespace, markers, only=None):
    """For each marker, the kinds of Redis's keys that have it, and the roles of the streams. `only` is one role."""
    places = {marker: set() for marker in markers}

    def look(place, content):
        for marker in markers:
            if marker.encode() in content:
                places[marker].add(place)

    async def read_message(name, sequence):
        with suppress(nats.js.errors.NotFoundError):
            message = await jetstream.get_msg(name, sequence)
            envelope = repr((message.subject, message.headers)).encode()
            look(f"stream {name.rpartition('_')[2]}", envelope + _inflated(message.data or b""))

    for key in [] if only else await redis.keys(f"{namespace.key_prefix}*"):
        if read := _READS.get(await redis.type(key)):
            kind = key.decode(errors="replace").removeprefix(namespace.key_prefix).split(":")[0]
            look(kind, repr((key, await read(redis, key))).encode())
    for info in await jetstream.streams_info():
        if namespace.stream(only or "") in info.config.name:
            sequences = range(max(info.state.first_seq, 1), info.state.last_seq + 1)
            for start in range(0, len(sequences), _AT_ONCE):
                await asyncio.gather(
                    *(read_message(info.config.name, it) for it in sequences[start : start + _AT_ONCE])
                )
    return places
