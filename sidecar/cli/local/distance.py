"""A loopback relay that makes a server seem far away."""

import asyncio
from contextlib import suppress

from sidecar.cli.local.relay import Directions, Ends, ThreadedRelay

ROUND_TRIP_SECONDS = 0.15


class DistantServer(ThreadedRelay):
    """Holds every byte for half the round trip in each direction, and does not limit the bandwidth."""

    bytes_to_server = bytes_from_server = 0

    def _directions(self, requests: Ends, replies: Ends) -> Directions:
        return self._carry(*requests, to_server=True), self._carry(*replies, to_server=False)

    async def _carry(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, to_server: bool) -> None:
        def deliver(data: bytes) -> None:
            if not writer.is_closing():
                writer.write(data)

        with suppress(OSError):
            while data := await reader.read(2**16):
                self._loop.call_later(ROUND_TRIP_SECONDS / 2, deliver, data)
                if to_server:
                    self.bytes_to_server += len(data)
                else:
                    self.bytes_from_server += len(data)
        await asyncio.sleep(ROUND_TRIP_SECONDS / 2)  # the hang-up arrives after the bytes
