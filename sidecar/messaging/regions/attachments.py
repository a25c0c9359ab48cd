"""The artifacts that go along with events."""

import hashlib
from contextlib import suppress

from sidecar.core.log.entries import Entry
from sidecar.messaging.artifacts.models import ArtifactGone, shas_in, uris_in
from sidecar.messaging.artifacts.service import ArtifactService

_MOST_BYTES = 1024 * 1024
MOST_FILES = 32
_SHARED_SECONDS = 60


class Attacher:
    """For one chain of packs."""

    def __init__(self, artifacts: ArtifactService) -> None:
        self._artifacts = artifacts
        # Of the last event that named any. An ack gives its artifacts to all of its emits, and one copy serves those.
        self._last: tuple[object, set[str]] = None, set()

    def forget(self) -> None:
        """What was attached may not have reached the chain."""
        self._last = None, set()

    async def contents(self, entry: Entry) -> list[bytes]:
        """Those that fit, and that the peer does not get with the event before."""
        if not (entry.head and (shas := list(dict.fromkeys(shas_in(uris_in(entry.body)))))):
            return []
        # Events that are alike in these pass the same rights, and are erased together.
        kin = entry.head.type, entry.head.run, entry.head.tenant, (entry.logged_at or 0) // _SHARED_SECONDS
        sent = self._last[1] if self._last[0] == kin else set()
        contents, carried, room = [], set(), _MOST_BYTES
        for sha in shas[:MOST_FILES]:
            with suppress(ArtifactGone):
                if sha not in sent:
                    stored = await self._artifacts.find(sha)
                    if stored.size > room:
                        continue
                    contents.append(await self._artifacts.read_whole(stored))
                    room -= stored.size
                carried.add(sha)
        self._last = kin, carried
        return contents


class Detacher:
    """For one peer's events."""

    def __init__(self, artifacts: ArtifactService) -> None:
        self._artifacts = artifacts
        # A copy that serves a row comes with its first event, which a schema may refuse. It is not stored for that
        # one, since no erasure would find it.
        self._unstored: dict[str, bytes] = {}

    def receive(self, event: bytes, contents: list[bytes]) -> dict[str, bytes]:
        """The copies that the event names, to be stored once it is accepted."""
        if not (shas := list(dict.fromkeys(shas_in(uris_in(event))))):
            return {}
        known = self._unstored | {hashlib.sha256(it).hexdigest(): it for it in contents}
        self._unstored = {sha: known[sha] for sha in shas[:MOST_FILES] if sha in known}
        return self._unstored

    async def store(self, copies: dict[str, bytes]) -> None:
        for sha, content in list(copies.items()):
            await self._artifacts.upload_whole(content)
            del copies[sha]
