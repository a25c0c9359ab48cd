"""What each script does to Redis, by its MONITOR."""

import asyncio
import secrets
from contextlib import asynccontextmanager
from typing import NamedTuple


class Batch(NamedTuple):
    commands: int
    text: str  # those commands, as MONITOR prints them

    @property
    def size(self):
        return len(self.text)


@asynccontextmanager
async def batches_of(fleet):
    """A list that, after the block, has each batch of scripts that ran meanwhile."""
    reader, writer = await asyncio.open_connection("127.0.0.1", fleet.redis.port, limit=2**27)
    writer.write(b"MONITOR\r\n")
    await reader.readline()
    batches, end = [], secrets.token_hex(8)

    async def read():
        lines = []
        while True:
            line = await reader.readline()
            if b" lua] " in line[:40]:
                lines.append(line)
            elif lines:
                batches.append(Batch(len(lines), b"".join(lines).decode()))
                lines = []
            if end.encode() in line[:100]:
                return

    reading = asyncio.create_task(read())
    try:
        yield batches
        async with fleet.redis_client() as client:
            await client.echo(end)
        await reading
    finally:
        reading.cancel()
        writer.close()
