"""Uploads, downloads and short-lived links."""

import asyncio
import hashlib
import time
from collections.abc import AsyncIterator
from contextlib import suppress

import orjson

from sidecar.core import timing
from sidecar.core.errors import BackendUnavailable, Forbidden
from sidecar.core.formats.uris import ARTIFACT_PREFIX, sha_in
from sidecar.core.kernel import Kernel
from sidecar.core.nats.stream import OVERHEAD_BYTES, StreamMissing
from sidecar.messaging.artifacts import store
from sidecar.messaging.artifacts.bucket import Bucket, label_of, window_of
from sidecar.messaging.artifacts.handoff import Handoff
from sidecar.messaging.artifacts.models import ArtifactGone, Object, check_artifact_size
from sidecar.messaging.artifacts.sweeping import Sweeper
from sidecar.messaging.artifacts.tokens import FOR_A_TIME, FOR_DELIVERY, parse_token, url_for
from sidecar.messaging.artifacts.uploading import Source, Upload
from sidecar.messaging.offload.service import Offloader
from sidecar.messaging.regions.models import NAME as REGIONS

LINK_SECONDS = 15 * 60
_SECRET_SECONDS = 2  # a run's view asks for links task by task

_FORBIDDEN = (
    "The URL's token is missing, is for another artifact, or has ended. A delivery's URLs work while it is claimed, "
    "and others for 15 minutes."
)
_STAYED_BEHIND = (
    "If an event from another region names it, it may have stayed there: only 1 MiB of an event's first 32 artifacts "
    "comes along. Put larger files where all regions can read them."
)


class ArtifactService:
    def __init__(self, kernel: Kernel, offloader: Offloader, retention: float | None, max_bytes: int | None) -> None:
        self._kernel = kernel
        self._bucket = Bucket(kernel, retention, max_bytes and int(max_bytes))
        self._secret: str | None = None
        self._secret_until = 0.0
        self.handoff = Handoff(self._bucket)
        self.sweeper = Sweeper(kernel, self._bucket, offloader)

    async def upload(self, source: Source, announced: int, receipt: str | None) -> dict[str, object]:
        """`announced` is the size, or 0 if that is not known."""
        check_artifact_size(announced)
        if receipt:
            await self._kernel.gate.require_open()
            if first := await self._kernel.scripts.call(store.ANSWER, {}, receipt):
                while await source():  # most clients read no reply before they have sent everything
                    pass
                return dict(orjson.loads(first))
        await self._kernel.gate.require_log()
        info = await self._bucket.open()
        self._bucket.require_room(info, announced + OVERHEAD_BYTES)
        ttl = max(self._kernel.ticker.upkeep_period / 2, timing.BACKEND_DEADLINE_SECONDS * 2)
        upload = Upload(self._bucket, window_of(info), ttl)
        try:
            stored = await upload.store(source)
        finally:
            # An errand, because a caller that hangs up cancels this.
            await asyncio.wait([self._kernel.background.errand(upload.clear_up())])
        url = self._short_lived_url(stored.name, label_of(info).secret)
        answer = {"uri": ARTIFACT_PREFIX + stored.name, "size": stored.size, "url": url}
        if receipt:
            first = await self._kernel.scripts.call(store.ANSWER, {"answer": orjson.dumps(answer).decode()}, receipt)
            return dict(orjson.loads(first)) if first else answer
        return answer

    async def upload_whole(self, content: bytes) -> None:
        pieces = iter([content])

        async def source() -> bytes:
            return next(pieces, b"")

        await self.upload(source, len(content), None)

    async def links(self, uris: list[str]) -> list[dict[str, object]]:
        """Each URI with a short-lived `url`, if it is one of the namespace's own."""
        shas = [sha_in(uri) for uri in uris]
        if any(shas) and not (self._secret and time.monotonic() < self._secret_until):
            with suppress(BackendUnavailable):  # a view is worth showing without NATS
                await self._read_secret()
        secret = self._secret
        return [
            {"uri": uri, "url": self._short_lived_url(sha, secret)} if sha and secret else {"uri": uri}
            for uri, sha in zip(uris, shas, strict=True)
        ]

    async def open(self, sha: str, token: str) -> Object:
        """The artifact, if the token is good for it and all of it is there."""
        if not await self._allows(token, sha):
            raise Forbidden(_FORBIDDEN)
        try:
            return await self.find(sha)
        except ArtifactGone as error:
            if self._kernel.formats.is_in_use(REGIONS):
                raise ArtifactGone(f"{error.detail} {_STAYED_BEHIND}") from None
            raise

    async def find(self, sha: str) -> Object:
        with suppress(StreamMissing):
            stored = await self._bucket.object(sha)
            if stored and not stored.value.deleted and await self._bucket.is_whole(stored.value):
                return stored.value
        raise ArtifactGone

    async def read(self, stored: Object) -> AsyncIterator[bytes]:
        """The last chunk comes only once the hash is right, so that a damaged artifact never looks whole."""
        sha, size = hashlib.sha256(), 0
        async for chunk in self._bucket.chunks(stored.nuid):
            sha.update(chunk)
            size += len(chunk)
            if size >= stored.size:
                if sha.hexdigest() == stored.name:
                    yield chunk
                break
            yield chunk
        if sha.hexdigest() != stored.name:
            raise ArtifactGone

    async def read_whole(self, stored: Object) -> bytes:
        return b"".join([chunk async for chunk in self.read(stored)])

    async def _allows(self, text: str, sha: str) -> bool:
        token = parse_token(text)
        if token is None:
            return False
        if token.kind == FOR_DELIVERY:
            await self._kernel.gate.require_open()
            key = await self._kernel.scripts.call(store.CLAIMED_ID, {"fence": str(token.number)})
        else:
            key = await self._read_secret() if token.number > self._kernel.now() else None
        return key is not None and token.is_signed(key, sha)

    async def _read_secret(self) -> str | None:
        info = await self._bucket.info()
        self._secret = label_of(info).secret if info else None
        self._secret_until = time.monotonic() + _SECRET_SECONDS
        return self._secret

    def _short_lived_url(self, sha: str, secret: str) -> str:
        return url_for(sha, FOR_A_TIME, int(self._kernel.now() + LINK_SECONDS), secret)
