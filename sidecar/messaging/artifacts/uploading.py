"""One upload. Its chunks go under a name of their own, since the hash is known only at the end."""

import asyncio
import base64
import hashlib
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from sidecar.core.errors import BackendUnavailable, InvalidRequest, StorageFull
from sidecar.core.namespace import random_id
from sidecar.core.nats.stream import Overtaken
from sidecar.messaging.artifacts.bucket import Bucket
from sidecar.messaging.artifacts.models import Marker, Object, check_artifact_size

# Returns the next bytes, or none at the end. Cancelling it loses nothing.
Source = Callable[[], Awaitable[bytes]]

_SILENCE_SECONDS = 60


class Upload:
    def __init__(self, bucket: Bucket, window: int, ttl: float) -> None:
        self._bucket = bucket
        self._window = window
        self._marker = Marker(random_id(), ttl)
        self._marker_sequence = 0
        self._renew_at = 0.0

    async def store(self, source: Source) -> Object:
        nuid, sha, size, chunks = self._marker.nuid, hashlib.sha256(), 0, 0
        pending, has_ended = bytearray(), False
        await self._renew()
        while not has_ended:
            piece = await self._read(source)
            has_ended, size = not piece, size + len(piece)
            check_artifact_size(size)
            sha.update(piece)
            pending += piece
            while len(pending) >= self._window or (has_ended and pending):
                await self._renew_if_due()
                chunks += await self._bucket.add_chunks(nuid, bytes(pending[: self._window]))
                del pending[: self._window]
        digest = "SHA-256=" + base64.urlsafe_b64encode(sha.digest()).decode()
        uploaded = Object(sha.hexdigest(), self._bucket.bucket, nuid, size, chunks, digest)
        self._marker.name = uploaded.name
        await self._renew()
        await self._commit(uploaded)
        await self._renew()  # proves that nobody took the chunks away meanwhile
        return uploaded

    async def clear_up(self) -> None:
        """Whatever came of it. If this fails or never runs, the marker has a sweep do it."""
        with suppress(StorageFull):
            # Answered only after the writes that a cancelled upload still had on their way.
            await self._bucket.put_marker(self._marker)
        await self._bucket.clear_up(self._marker)

    async def _read(self, source: Source) -> bytes:
        give_up_at = time.monotonic() + _SILENCE_SECONDS
        while time.monotonic() < give_up_at:
            await self._renew_if_due()
            with suppress(TimeoutError):
                async with asyncio.timeout(self._marker.ttl / 4):
                    return await source()
        raise InvalidRequest(f"No more of the body arrived for {_SILENCE_SECONDS} s.")

    async def _commit(self, uploaded: Object) -> None:
        while True:
            first = await self._bucket.object(uploaded.name)
            is_stored = first and not first.value.deleted and await self._bucket.is_whole(first.value)
            if first and not is_stored:
                await self._bucket.put_marker(Marker(first.value.nuid, self._marker.ttl, uploaded.name))
            with suppress(Overtaken):
                # Writing the first one's record again starts its retention afresh.
                kept = first.value if first and is_stored else uploaded
                await self._bucket.put_object(kept, first.sequence if first else 0)
                return

    async def _renew_if_due(self) -> None:
        if time.monotonic() >= self._renew_at:
            await self._renew()

    async def _renew(self) -> None:
        self._renew_at = time.monotonic() + self._marker.ttl / 4
        try:
            self._marker_sequence = await self._bucket.put_marker(self._marker, self._marker_sequence)
        except Overtaken:
            raise BackendUnavailable("The sidecar stalled, and the upload was given up. Repeat it.") from None
